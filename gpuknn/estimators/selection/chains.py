"""The nearest-neighbour chains on which template reduction is built."""

from typing import Any

from ...backend import is_foreign_array, place_of, to_numpy
from ...reduction import (
    Chains,
    Classes,
    Linker,
    follow,
)
from ..common.docstrings import documented
from ..common.indexing import index_of
from ..common.labels import Labels, check_labels, encode_labels


@documented
def nearest_neighbor_chains(
    X: Any,
    y: Any,
    *,
    against: Any = None,
    metric: Any = "euclidean",
    p: float = 2,
    metric_params: dict[str, Any] | None = None,
    device: str | None = None,
    n_jobs: int | None = None,
) -> Chains:
    """Follow each row's chain of nearest neighbours to the class boundary.

    A chain goes from the row to its nearest row in the other class, then to that row's nearest in
    the first class, and so on until two rows are each other's nearest. Its steps never lengthen.

    Parameters
    ----------
    X : array, sparse matrix or data frame of shape (rows, columns)
        The rows.
    $labels
    against : label, default=None
        The other class; the chain of one of its own rows is that row alone. None runs each chain
        against all other classes together.
    $function_parameters

    Returns
    -------
    chains : Chains
        Each chain's `indices`, the `distances` between them, and the chains' `lengths`. All are in
        the array library and on the device of `X`.

    See Also
    --------
    TemplateReduction : Drops rows by the first two steps of their chains.
    gpuknn.plot.chains : Draws them.

    References
    ----------
    H. A. Fayed and A. F. Atiya (2009). A novel template reduction approach for the K-nearest
    neighbor method. IEEE Transactions on Neural Networks 20.

    Examples
    --------
    >>> from gpuknn import nearest_neighbor_chains
    >>> chains = nearest_neighbor_chains([[0], [2], [6], [9]], ["a", "a", "b", "b"])
    >>> chains.indices[0], chains.distances[0]
    (array([0, 2, 1]), array([6., 4.]))
    """
    if metric == "precomputed":
        raise ValueError("Chains need the rows themselves, not metric='precomputed'.")
    index = index_of(X, metric, p, metric_params, y=y, device=device, n_jobs=n_jobs, copy=False)
    labels = encode_labels(check_labels(y, index.n_rows), index.place)
    with index.place.active():
        linker = Linker(index, Classes(labels.codes, labels.n_classes))
        if against is None:
            links = linker.against_rest()
        else:
            links = linker.against_one(_code_of(against, labels))
        chains = follow(index, links)
    return Chains(*map(place_of(X).put, chains))


def _code_of(label: Any, labels: Labels) -> int:
    names = to_numpy(labels.classes)
    label = to_numpy(label) if is_foreign_array(label) else label
    if to_numpy(label).ndim or label not in list(names):
        raise ValueError(f"against must be None or one of the classes {names}; got {label!r}.")
    return list(names).index(label)
