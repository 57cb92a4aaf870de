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
    """Write a fitted gpuknn model.

    The file holds the model's rows and labels. It holds no code, and nothing of the machine.

    Parameters
    ----------
    model : estimator
    path : str, path or binary file object
        A file at that path is replaced only once the new one is whole. A file object is written
        from its current position, and left open.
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
    device : "auto", "cpu", "cuda" or "cuda:N", optional
        Where the model computes. None defers to `set_config`.
    mmap : bool, optional
        Search the rows where they lie in the file, without loading them. None does so if the
        model was fitted on a memory map, and the file is on disk.

    Raises
    ------
    ValueError
        If the file is damaged, is no gpuknn model, or needs a later version of gpuknn.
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
