"""Voronoi condensing."""

from ....backend import Array
from ....metrics import Minkowski, make_metric
from ....reduction import Classes, voronoi_condense
from ....search import Index
from ...common.declaring import estimator
from .base import Reducer


@estimator
class VoronoiCondensing(Reducer):
    """Keep the rows that share a Delaunay edge with a row of another class.

    1-NN on them has the same boundary as on all the rows. SciPy triangulates on the host, in memory
    that `max_memory` does not bound. Any number of rows may span up to 3 dimensions; the limit then
    falls from 300,000 distinct rows in 4 dimensions to 100 in 10, beyond which X is refused.

    Parameters
    ----------
    $sampling_strategy
    $search_parameters

    Attributes
    ----------
    $reducer_attributes

    See Also
    --------
    FastCondensedNearestNeighbor : Keeps 1-NN's answers on the training rows only, for any metric.

    Notes
    -----
    The metric must be Euclidean, or its square, and X cannot be sparse.

    References
    ----------
    G. T. Toussaint and R. S. Poulsen (1979). Some new algorithms and software implementation
    methods for pattern recognition research. COMPSAC.

    Examples
    --------
    >>> from gpuknn import VoronoiCondensing
    >>> VoronoiCondensing().fit([[0], [1], [2], [3], [4]], list("aaabb")).sample_indices_
    array([2, 3])
    """

    _takes_sparse = False

    def _check_parameters(self) -> None:
        metric = make_metric(self.metric, self.p, self.metric_params)
        if type(metric) is not Minkowski or metric.p != 2:
            raise ValueError(
                f"Voronoi condensing needs the plain Euclidean metric; got metric={self.metric!r}, "
                f"p={self.p!r}. Scale the columns beforehand, or use FastCondensedNearestNeighbor."
            )

    def _keep(self, index: Index, classes: Classes, is_spared: Array) -> Array:
        return voronoi_condense(index, classes)
