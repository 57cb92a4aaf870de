"""Progress bars for long work, shown only when the `progress` setting is on."""

import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

from .config import config_context, setting

DELAY_SECONDS = 0.5


_SILENT = nullcontext(lambda _amount: None)


def progress(
    label: str, total: int | None, unit: str = "rows"
) -> AbstractContextManager[Callable[[int], None]]:
    """A context that gives a function to call, from any thread, with each amount of work done.

    Work inside the block shows no bar of its own.
    """
    return _bar(label, total, unit) if setting("progress") else _SILENT


@contextmanager
def _bar(label: str, total: int | None, unit: str) -> Iterator[Callable[[int], None]]:
    from tqdm import tqdm

    lock = threading.Lock()
    with (
        tqdm(desc=label, total=total, unit=f" {unit}", delay=DELAY_SECONDS) as bar,
        config_context(progress=False),
    ):

        def advance(amount: int) -> None:
            with lock:
                bar.update(amount)

        yield advance
