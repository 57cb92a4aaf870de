"""Choosing the training rows that are worth keeping, in batched Array API calls.

A method takes an `Index` and the `Classes` of its rows, and gives a mask of the rows to keep.
`classes.kept_rows` then sees that no class is lost.
"""

from .all_knn import all_knn_edit
from .auto_alpha import choose_alpha
from .chains import Chains, Linker, follow
from .classes import Classes, kept_rows, mask_of
from .drop import DROP_VARIANTS, drop_rows
from .enemies import nearest_enemies
from .fcnn import fast_condense
from .groups import least_of_groups
from .hart import hart_condense
from .holdout import holdout_edit
from .icf import filter_cases
from .judging import Judge, is_upheld
from .multiedit import multiedit_rows
from .prototypes import Clusters, Prototypes, k_means
from .quantization import N_NEAREST, move_prototypes
from .sampling import draw_from_classes, sample, share_out
from .templates import MULTICLASS, chain_ratios, templates_of
from .tomek import without_tomek_links
from .voronoi import voronoi_condense
from .wilson import repeated_wilson, wilson_among, wilson_edit

__all__ = [
    "DROP_VARIANTS",
    "MULTICLASS",
    "N_NEAREST",
    "Chains",
    "Classes",
    "Clusters",
    "Judge",
    "Linker",
    "Prototypes",
    "all_knn_edit",
    "chain_ratios",
    "choose_alpha",
    "draw_from_classes",
    "drop_rows",
    "fast_condense",
    "filter_cases",
    "follow",
    "hart_condense",
    "holdout_edit",
    "is_upheld",
    "k_means",
    "kept_rows",
    "least_of_groups",
    "mask_of",
    "move_prototypes",
    "multiedit_rows",
    "nearest_enemies",
    "repeated_wilson",
    "sample",
    "share_out",
    "templates_of",
    "voronoi_condense",
    "wilson_among",
    "wilson_edit",
    "without_tomek_links",
]
