"""All that the kernels compile in from outside this package. Each is part of the cache's key."""

from ....metrics import LANES, LARGEST_SUM, SMALLEST_SUM
from ...matches import NO_ROW
from ...screening.bound import screen_radius
from ...screening.tree import SPREAD_SAMPLE

__all__ = ["LANES", "LARGEST_SUM", "NO_ROW", "SMALLEST_SUM", "SPREAD_SAMPLE", "screen_radius"]
