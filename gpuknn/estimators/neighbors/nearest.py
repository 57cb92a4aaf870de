"""The estimator that only searches."""

from dataclasses import KW_ONLY, replace
from typing import Any, Self

from ..common.base import check_count
from ..common.declaring import TreeParameters, estimator
from ..common.searches import RadiusNeighborsMixin, check_radius
from ..common.served_neighbors import ServedNeighbors
from ..common.serving import named, with_more_names


class UnsupervisedSearch(ServedNeighbors):
    """An estimator that keeps rows and no targets."""

    _takes_sparse = _takes_precomputed = True

    def _check_parameters(self) -> None:
        raise NotImplementedError

    def fit(self, X: Any, y: Any = None, *, ids: Any = None, groups: Any = None) -> Self:
        """Keep a copy of the training rows. A read-only memory map is not copied.

        Parameters
        ----------
        $rows
        $unused_labels
        $ids
        $groups

        Returns
        -------
        $self
        """
        self._check_parameters()
        self._adopt(named(self._new_state(X, self._build_index(X, y=y)), ids, groups))
        return self

    def partial_fit(self, X: Any, y: Any = None, *, ids: Any = None, groups: Any = None) -> Self:
        """Add rows. Answers are those of one `fit` on all the rows so far.

        Parameters
        ----------
        $rows
        y : None, default=None
            Only a first call, which is a `fit`, reads it.
        $ids
        $groups

        Returns
        -------
        $self

        Examples
        --------
        >>> from gpuknn import NearestNeighbors
        >>> model = NearestNeighbors(1).fit([[0], [5]]).partial_fit([[9]])
        >>> model.kneighbors([[8]]).indices
        array([[2]])
        """
        with self._write_lock():
            if not self.__sklearn_is_fitted__():
                return self.fit(X, y, ids=ids, groups=groups)
            state = self._fitted()
            grown = replace(state, index=self._extended_index(state, X).learnt())
            self._adopt(with_more_names(state, grown, ids, groups))
        return self


@estimator
class NearestNeighbors(TreeParameters, RadiusNeighborsMixin, UnsupervisedSearch):
    """Find the exact nearest training rows of queries, or all those within a radius.

    It takes the parameters of scikit-learn's class of this name. Its rows can also be added,
    removed and filtered after `fit`.

    Parameters
    ----------
    n_neighbors : int, default=5
        How many rows `kneighbors` finds, unless it is told otherwise.
    radius : float, default=1.0
        How far `radius_neighbors` looks, unless it is told otherwise.
    $tree_parameters
    $search_or_precomputed_parameters

    Attributes
    ----------
    $served_attributes

    See Also
    --------
    knn : One search, as a function.
    KNeighborsTransformer : The search as a step of a pipeline.

    References
    ----------
    K. Fukunaga and P. M. Narendra (1975). A branch and bound algorithm for computing k-nearest
    neighbors. IEEE Transactions on Computers 24.

    D. R. Wilson and T. R. Martinez (1997). Improved heterogeneous distance functions. Journal of
    Artificial Intelligence Research 6. It defines "heom" and "hvdm".

    Examples
    --------
    >>> from gpuknn import NearestNeighbors
    >>> model = NearestNeighbors(2).fit([[0], [3], [10]], ids=["a", "b", "c"])
    >>> distances, indices = model.kneighbors([[4]])
    >>> distances, model.ids_[indices].tolist()
    (array([[1., 4.]]), [['b', 'a']])
    """

    n_neighbors: int = 5
    _: KW_ONLY
    radius: float = 1.0

    def _check_parameters(self) -> None:
        if self.n_neighbors is not None:
            check_count(self.n_neighbors, "n_neighbors")
        if self.radius is not None:
            check_radius(self.radius)
