"""Progress bars for long work, shown only when the `progress` setting is on."""

import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

from .config import config_context, setting

DELAY_SECONDS = 0.5


def ignore_progress(_amount: int) -> None:
    """Stands in for a bar's function where no bar is shown."""


_SILENT = nullcontext(ignore_progress)


def progress(
    label: str, total: int | None, unit: str = "rows", *, hides_others: bool = True
) -> AbstractContextManager[Callable[[int], None]]:
    """A context that gives a function to call, from any thread, with each amount of work done.

    Work inside the block shows no bar of its own. A generator cannot promise that to its caller,
    so it passes `hides_others=False`.
    """
    return _bar(label, total, unit, hides_others) if setting("progress") else _SILENT


@contextmanager
def _bar(
    label: str, total: int | None, unit: str, hides_others: bool
) -> Iterator[Callable[[int], None]]:
    from tqdm import tqdm

    lock = threading.Lock()
    with (
        tqdm(desc=label, total=total, unit=f" {unit}", delay=DELAY_SECONDS) as bar,
        config_context(progress=False) if hides_others else nullcontext(),
    ):

        def advance(amount: int) -> None:
            with lock:
                bar.update(amount)

        yield advance
