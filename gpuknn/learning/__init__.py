"""Learning a distance: neighbourhood components analysis, with a small network as the map.

Rows come as a coded matrix of numbers, category codes and NaN, and are read a batch at a time.

1. `sampling` holds validation rows out, and draws the batches.
2. `features` spreads a row out into z-scores, bins, one-hot codes and target encodings, which
   `inputs` centres and scales.
3. `network` maps them to a point. `loss` lets a batch's points vote on each other. Both have their
   gradients written out, so that any Array API library can train.
4. `training` follows those gradients with the `optimizer`, until `validation` stops it.
5. `fitting` runs all this, several times for few rows, and gives a `Mapping`: the learned one only
   if it beats the plain one.
"""

from .features import CODE_SHIFT, FeatureMap
from .fitting import Settings, learn_mapping, principal_axes
from .mapping import Mapping
from .network import Network
from .sampling import LabeledRows, folds_of

__all__ = [
    "CODE_SHIFT",
    "FeatureMap",
    "LabeledRows",
    "Mapping",
    "Network",
    "Settings",
    "folds_of",
    "learn_mapping",
    "principal_axes",
]
