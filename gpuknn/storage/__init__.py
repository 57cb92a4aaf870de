"""Saving and loading models, in the format of docs/model-format.md.

`archive` is the container, and `nodes` checks what comes out of it. `models` lists the parts of
each kind of model; `parts`, `rows`, `metrics` and `tables` map each part to and from the
estimators' attributes. Names in a file belong to the format: when an attribute changes, its part's
code changes with it, and the file stays as it is.
"""

import os
from typing import Any

from ..backend.config import check_device
from .archive import FormatError, open_archive, write_archive
from .models import dump_model, restore_model
from .nodes import Loading, Node


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Write a fitted gpuknn model to `path`, which is replaced only once the new file is whole.

    The file holds the model's rows and labels. It holds no code, and nothing of the machine.
    """
    if isinstance(model, str | os.PathLike):
        raise TypeError("The model comes first: save(model, path).")
    record = dump_model(model)
    if record["fitted"] is None:
        from sklearn.exceptions import NotFittedError

        raise NotFittedError(f"This {record['type']} is not fitted yet. Call 'fit', then save it.")
    write_archive(path, record)


def load(
    path: str | os.PathLike[str], *, device: str | None = None, mmap: bool | None = None
) -> Any:
    """Read a model that `save` or the command line wrote. No code in the file is ever run.

    Parameters
    ----------
    path : str or path
    device : "auto", "cpu", "cuda" or "cuda:N", optional
        Where the model computes. None defers to `set_config`.
    mmap : bool, optional
        Search the rows where they lie in the file, without loading them. None does so if the
        model was fitted on a memory map.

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
        raise ValueError(f"{os.fspath(path)} {error}") from error
    except (ValueError, TypeError, OverflowError, RecursionError) as error:
        # The estimators' own checks, which a file's parameters and rows pass through as well.
        raise ValueError(f"{os.fspath(path)} cannot be loaded: {error}") from error
