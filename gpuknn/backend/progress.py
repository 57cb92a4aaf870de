"""Progress bars for long work, shown only when the `progress` setting is on."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from .config import config_context, setting

DELAY_SECONDS = 0.5


@contextmanager
def progress(label: str, total: int | None, unit: str = "rows") -> Iterator[Callable[[int], None]]:
    """Yield a function to call, from any thread, with each amount of work done.

    Work inside the block shows no bar of its own.
    """
    if not setting("progress"):
        yield lambda _amount: None
        return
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
