"""Saving and loading models, in the format of docs/reference/model-format.md.

`archive` is the container, and `nodes` checks what comes out of it. `models` lists the parts of
each kind of model; `parts`, `rows`, `metrics` and `tables` map each part to and from the
estimators' attributes. Names in a file belong to the format: when an attribute changes, its part's
code changes with it, and the file stays as it is.
"""

import io
import os
from typing import Any

from ..backend import check_device
from .archive import FormatError, open_archive, write_archive
from .atomic import replacing
from .files import PathOrFile, name_of
from .models import dump_model, restore_model
from .nodes import Loading, Node

__all__ = ["load", "replacing", "save"]


def save(model: Any, path: PathOrFile) -> None:
    """Write a fitted gpuknn model to a file.

    The file holds the model's rows and labels, so guard it as you would the training data. Unlike a
    pickle, it holds no code, and opens on any machine and in later versions of gpuknn.

    Parameters
    ----------
    model : estimator
        Any fitted estimator of gpuknn but those of `gpuknn.distributed`. Its parameters cannot hold
        functions.
    path : str, path or binary file object
        A file at that path is replaced only once the new one is whole. A file object is written
        from its current position, and left open.

    See Also
    --------
    load : Reads it back.

    Notes
    -----
    A large `KNeighborsClassifierCV` that has lost rows to `remove` scores its other rows anew, so
    that the file holds no score of a removed one. `predict_set`, `score_samples` and the outliers
    of `predict` can then differ a little after `load`.

    Examples
    --------
    >>> from gpuknn import KNeighborsClassifier, load, save
    >>> save(KNeighborsClassifier(1).fit([[0], [5]], ["a", "b"]), "model.gpuknn")
    >>> load("model.gpuknn").predict([[4]]).tolist()
    ['b']
    """
    if isinstance(model, str | os.PathLike | io.IOBase):
        raise TypeError("The model comes first: save(model, path).")
    record = dump_model(model)
    if record["fitted"] is None:
        from sklearn.exceptions import NotFittedError

        raise NotFittedError(f"This {record['type']} is not fitted yet. Call 'fit', then save it.")
    write_archive(path, record)


def load(path: PathOrFile, *, device: str | None = None, mmap: bool | None = None) -> Any:
    """Read a model that `save` or the command line wrote. No code in the file is ever run.

    Parameters
    ----------
    path : str, path or binary file object
        A file object is read from its current position to its end, and left open.
    device : {"auto", "cpu", "cuda", "cuda:N"}, default=None
        Where the model computes, wherever it was fitted. None follows `set_config`.
    mmap : bool, default=None
        Whether to search the rows where they lie in the file, without loading them. None does so if
        the model was fitted on a memory map, and the file is on disk.

    Returns
    -------
    model : estimator
        The fitted model, of the class that was saved.

    Raises
    ------
    ValueError
        If the file is damaged, is no gpuknn model, or needs a later version of gpuknn.

    See Also
    --------
    save : Writes such a file.

    Examples
    --------
    >>> from gpuknn import KNeighborsClassifier, load, save
    >>> save(KNeighborsClassifier(1).fit([[0], [5]], ["a", "b"]), "model.gpuknn")
    >>> load("model.gpuknn", device="cpu")
    KNeighborsClassifier(device='cpu', n_neighbors=1)
    """
    device = None if device is None else check_device(device)
    try:
        with open_archive(path) as archive:
            model = Node(archive.model, "model", Loading(archive, device, mmap))
            return restore_model(model, must_be_fitted=True)
    except FormatError as error:
        raise ValueError(f"{name_of(path)} {error}") from error
    except (ValueError, TypeError, OverflowError, RecursionError) as error:
        # The estimators' own checks, which a file's parameters and rows pass through as well.
        raise ValueError(f"{name_of(path)} cannot be loaded: {error}") from error
