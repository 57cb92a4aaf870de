"""Voronoi condensing (Toussaint and Poulsen 1979): keep the rows whose cells touch another class's.

Two cells touch if an empty sphere passes through both rows, which are then in one Delaunay cell.
That is a simplex, unless more rows lie on its sphere. All of those count as touching, so the result
does not depend on how a triangulation would split them.
"""

import numpy as np

from ..backend import Array, to_numpy
from ..metrics import widened
from ..search import Index
from .classes import Classes

#: The most distinct rows, by the dimensions that they span: some millions of simplices.
MOST_ROWS = {4: 300_000, 5: 40_000, 6: 6_000, 7: 1_200, 8: 400, 9: 170, 10: 100}
# Enough rows to show that a wide table spans too many dimensions.
_RANK_SAMPLE = 200
_MOST_OMITTED = 0.01
_IMPRECISE = (
    "A Delaunay triangulation of X needs more precision than float64 has: its rows are nearly "
    "flat, or some are nearly equal beside the whole extent. Scale the columns alike, round them, "
    "drop far outliers, or use FastCondensedNearestNeighbor."
)


def voronoi_condense(index: Index, classes: Classes) -> Array:
    """A mask of the rows that share a Delaunay cell with a row of another class."""
    step = max(1, index.n_rows // _RANK_SAMPLE)
    _distinct_points(index, index.place.arange(0, index.n_rows, step))  # It may refuse them.
    points, point_of_row = _distinct_points(index, index.place.arange(index.n_rows))
    codes = to_numpy(classes.codes)
    cells, members, unsure = _delaunay_cells(points)
    # A point or a cell is mixed if its lowest and highest classes differ.
    lowest, highest = _class_range(point_of_row, codes, codes, len(points))
    highest[unsure] = classes.n_classes  # These count as mixed, so their neighbours stay too.
    cell_range = _class_range(cells, lowest[members], highest[members], cells.max() + 1)
    is_kept = lowest != highest
    is_kept[members[np.not_equal(*cell_range)[cells]]] = True
    return index.place.put(is_kept[point_of_row])


def _class_range(groups: Array, lows: Array, highs: Array, n_groups: int) -> tuple[Array, Array]:
    lowest, highest = np.full(n_groups, highs.max()), np.zeros(n_groups, np.int64)
    np.minimum.at(lowest, groups, lows)
    np.maximum.at(highest, groups, highs)
    return lowest, highest


def _distinct_points(index: Index, rows: Array) -> tuple[Array, Array]:
    """The distinct `rows`, in as many coordinates as they span; and the point that each row is."""
    values = to_numpy(widened(index.take(rows)))
    points, point_of_row = np.unique(values, axis=0, return_inverse=True)
    points = points[:, np.ptp(points, axis=0) > 0]
    # Qhull's tolerance grows with the coordinates. A central row as origin keeps a lattice exact.
    points -= points[np.abs(points - np.median(points, axis=0)).sum(axis=1).argmin()].copy()
    points = np.ldexp(points, -np.frexp(np.abs(points).max(initial=0))[1])
    # With the columns scaled alike, a narrow one still counts.
    rank = (
        int(np.linalg.matrix_rank(points / np.ptp(points, axis=0), rtol=1e-13))
        if points.size
        else 0
    )
    if rank >= min(MOST_ROWS) and len(points) > max(MOST_ROWS.get(rank, 0), rank + 1):
        limits = ", ".join(f"{most:,} rows in {n}" for n, most in MOST_ROWS.items())
        raise ValueError(
            f"X spans {rank} or more dimensions, which is too many for a Delaunay triangulation of "
            f"its {index.n_rows:,} rows. The limits are {limits}. Use fewer columns, or "
            "FastCondensedNearestNeighbor."
        )
    if rank < points.shape[1]:
        points = points @ np.linalg.svd(points, full_matrices=False).Vh[:rank].T
    return points, point_of_row


def _delaunay_cells(points: Array) -> tuple[Array, Array, Array]:
    """Pairs of a cell and a point in it, as two vectors; and the points whose cells are unsure.

    Those are the points that Qhull lacks the precision to place, and the vertices around them.
    """
    from scipy.spatial import Delaunay, QhullError

    (n_points, rank), every, none = points.shape, np.arange(len(points)), np.arange(0)
    if n_points <= rank + 1:
        return np.zeros(n_points, np.int64), every, none
    if rank == 1:
        order = np.argsort(points[:, 0])
        return np.tile(every[:-1], 2), np.concat([order[:-1], order[1:]]), none
    try:
        mesh = Delaunay(points)
    except QhullError as error:
        raise ValueError(_IMPRECISE) from error
    # With many points left out, or Qhull's point at infinity let in, other cells are wrong too.
    if len(mesh.coplanar) > 1 + _MOST_OMITTED * n_points or mesh.simplices.max() == n_points:
        raise ValueError(_IMPRECISE)
    omitted, simplices, nearest = mesh.coplanar[mesh.coplanar[:, 0] < n_points].T
    unsure = np.concat([omitted, nearest, mesh.simplices[simplices].ravel()])
    # Qhull gives the simplices into which it splits a cell the very same equation.
    spheres = mesh.equations.view(f"V{mesh.equations[0].nbytes}")[:, 0]
    cells = np.repeat(np.unique(spheres, return_inverse=True)[1], rank + 1)
    return cells, mesh.simplices.ravel(), unsure
