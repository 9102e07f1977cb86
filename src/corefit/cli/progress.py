"""A progress bar, on a terminal only, for work that turns out to take a while."""

import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

PATIENCE = 0.5  # A bar appears after this many seconds.


@contextmanager
def progress(what: str, total: int | None) -> Iterator[Callable[[], None]]:
    """Yields what to call after each step."""
    if not sys.stderr.isatty():
        yield lambda: None
        return
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    bar = Progress(
        console=console, transient=True, redirect_stdout=False, disable=not console.is_interactive
    )
    task = bar.add_task(what, total=total)

    def draw() -> None:
        # A Ctrl-C that a drawing thread took would not wake the main one from a read.
        if sys.platform != "win32":
            signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
        bar.start()

    timer = threading.Timer(PATIENCE, draw)
    timer.daemon = True
    try:
        timer.start()
        yield lambda: bar.advance(task)
    finally:
        timer.cancel()
        timer.join()
        bar.live.stop()
