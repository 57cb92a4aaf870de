"""Tomek links (Tomek 1976): mutual nearest neighbours whose classes differ."""

from ..backend import Array, ops
from ..search import Index
from .classes import Classes


def without_tomek_links(index: Index, classes: Classes) -> Array:
    """Keep all but the two rows of each link."""
    place = index.place
    if index.n_rows == 1:
        return place.full(1, True, place.xp.bool)
    rdist, nearest = (part[:, 0] for part in index.nearest(None, 1))
    is_mutual = ops.take(nearest, nearest) == place.arange(index.n_rows)
    is_mutual &= rdist < index.metric.undefined_rdist
    return ~is_mutual | (ops.take(classes.codes, nearest) == classes.codes)
