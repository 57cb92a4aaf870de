"""All that the kernels compile in from outside this package. Each is part of the cache's key."""

from ....metrics import LANES, LARGEST_RDIST, SMALLEST_RDIST
from ...matches import NO_ROW
from ...screening.bound import screen_radius
from ...screening.tree import SPREAD_SAMPLE

__all__ = ["LANES", "LARGEST_RDIST", "NO_ROW", "SMALLEST_RDIST", "SPREAD_SAMPLE", "screen_radius"]
