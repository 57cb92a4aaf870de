"""The metrics. A new one is a subclass of `Metric`, and a line in the table of `names`."""

from .angular import Correlation, Cosine, Haversine
from .base import LANES, LARGEST_RDIST, SMALLEST_RDIST, Distortion, Metric, ordered_sum, widened
from .counting import Boolean, Hamming
from .given import Function, Precomputed
from .minkowski import Minkowski
from .mixed import Mixed
from .names import METRICS, MIXED_METRICS, make_metric
from .profiles import ValueProfiles, class_marks
from .ratios import BrayCurtis, Canberra, NanEuclidean
from .scaled import Mahalanobis, Weighted

__all__ = [
    "LANES",
    "LARGEST_RDIST",
    "METRICS",
    "MIXED_METRICS",
    "SMALLEST_RDIST",
    "Boolean",
    "BrayCurtis",
    "Canberra",
    "Correlation",
    "Cosine",
    "Distortion",
    "Function",
    "Hamming",
    "Haversine",
    "Mahalanobis",
    "Metric",
    "Minkowski",
    "Mixed",
    "NanEuclidean",
    "Precomputed",
    "ValueProfiles",
    "Weighted",
    "class_marks",
    "make_metric",
    "ordered_sum",
    "widened",
]
