"""Choosing the training rows that are worth keeping, in batched Array API calls.

A method takes an `Index` and the `Classes` of its rows, and gives a mask of the rows to keep.
`classes.kept_rows` then sees that no class is lost.
"""

from .auto_alpha import choose_alpha
from .chains import Chains, Linker, follow
from .classes import Classes, kept_rows, mask_of
from .fcnn import fast_condense
from .groups import least_of_groups
from .hart import hart_condense
from .holdout import holdout_edit
from .judging import Judge, is_upheld
from .multiedit import multiedit_rows
from .prototypes import Clusters, Prototypes, k_means
from .quantization import N_NEAREST, move_prototypes
from .sampling import draw_from_classes, sample, share_out
from .templates import MULTICLASS, chain_ratios, templates_of
from .tomek import without_tomek_links
from .wilson import repeated_wilson, wilson_among, wilson_edit

__all__ = [
    "MULTICLASS",
    "N_NEAREST",
    "Chains",
    "Classes",
    "Clusters",
    "Judge",
    "Linker",
    "Prototypes",
    "chain_ratios",
    "choose_alpha",
    "draw_from_classes",
    "fast_condense",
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
    "repeated_wilson",
    "sample",
    "share_out",
    "templates_of",
    "wilson_among",
    "wilson_edit",
    "without_tomek_links",
]
