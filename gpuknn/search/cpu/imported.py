"""All that the kernels compile in from outside this package. Each is part of the cache's key."""

from ..bound import screen_radius
from ..matches import NO_ROW
from ..metrics import LANES, LARGEST_SUM, SMALLEST_SUM
from ..tree import SPREAD_SAMPLE

__all__ = ["LANES", "LARGEST_SUM", "NO_ROW", "SMALLEST_SUM", "SPREAD_SAMPLE", "screen_radius"]
