"""Brute-force searches: for tables, sparse rows, and metrics with no bound."""

from .hamming import HammingSegment
from .mixed import MixedSegment
from .ratios import RatioSegment
from .sparse import SparseSegment

SCANS = (HammingSegment, MixedSegment, RatioSegment, SparseSegment)
