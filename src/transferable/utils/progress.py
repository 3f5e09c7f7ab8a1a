"""Progress bars with an ETA, for work that lasts long enough to need one."""

import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from tqdm import tqdm

REFRESH_INTERVAL_SECONDS = 5
_is_enabled: bool | None = None  # With None, bars appear only in a terminal or a notebook.


def disable_progress_bars() -> None:
    """Disable bars in this process. Workers call it, because their parent draws a single bar."""
    global _is_enabled
    _is_enabled = False
    tqdm.set_lock(threading.RLock())  # A fork may have copied its parent's lock while it was held.


def enable_progress_bars() -> None:
    """Draw bars even if standard error is redirected. Only the command calls it."""
    global _is_enabled
    _is_enabled = True


def create_progress_bar(items: Iterable[Any] | None, description: str, **options: Any) -> tqdm:
    """Return a tqdm bar over `items` on standard error, which appears after two seconds."""
    is_interactive = "ipykernel" in sys.modules or bool(sys.stderr and sys.stderr.isatty())
    is_enabled = is_interactive if _is_enabled is None else _is_enabled
    return tqdm(items, description, delay=2, mininterval=1, disable=not is_enabled, **options)


@contextmanager
def show_elapsed_time(description: str, **options: Any) -> Iterator[tqdm]:
    """Yield a bar that also refreshes between updates. Without `options` it shows only the time."""
    options = options or {"bar_format": "{desc}: {elapsed}", "leave": False}
    finished = threading.Event()

    def refresh_bar() -> None:
        while not finished.wait(REFRESH_INTERVAL_SECONDS):
            bar.update(0)

    with create_progress_bar(None, description, miniters=0, smoothing=0, **options) as bar:
        thread = threading.Thread(target=refresh_bar, daemon=True)
        thread.start()
        try:
            yield bar
        finally:
            finished.set()
            thread.join()
