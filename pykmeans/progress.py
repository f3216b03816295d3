"""A progress bar in a notebook, or on standard error if it is a terminal and `rich` is there."""

import html
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from importlib.util import find_spec

__all__ = ["bar"]

# A block that ends sooner shows no bar.
DISPLAY_DELAY_SECONDS = 0.5
NOTEBOOK_REFRESH_SECONDS = 0.1
# Takes the completed fraction, from 0 to 1, and a status text.
type Updater = Callable[[float, str], None]

_updater: ContextVar[Updater | None] = ContextVar("updater", default=None)


def get_updater() -> Updater | None:
    """The function that updates the innermost open progress bar, or None if none is open."""
    return _updater.get()


def report_fraction(fraction: float, status: str) -> None:
    """Show that `fraction` of the work is done, if a progress bar is open."""
    if update := get_updater():
        update(fraction, status)


@contextmanager
def enter_stage(name: str, start: float, end: float) -> Iterator[None]:
    """Make the updates in the `with` block cover the part of any open bar from `start` to `end`."""
    if (update := get_updater()) is None:
        yield
        return
    update(start, name)
    with _updater.set(
        lambda fraction, status: update(start + fraction * (end - start), f"{name}: {status}")
    ):
        yield


@contextmanager
def bar(description: str) -> Iterator[None]:
    """Show a progress bar titled `description` while the `with` block runs, on a terminal or in
    Jupyter. `KMeans`, `SphericalKMeans`, codebook training and passes over shards update it."""
    display: AbstractContextManager[Updater]
    if "IPython" in sys.modules and hasattr(sys.modules["IPython"].get_ipython(), "kernel"):
        display = show_in_notebook(description)
    elif sys.stderr and sys.stderr.isatty() and find_spec("rich"):
        display = show_on_terminal(description)
    else:
        yield
        return
    with display as update, _updater.set(update):
        yield


@contextmanager
def show_in_notebook(description: str) -> Iterator[Updater]:
    """Yield a function that draws the bar in the cell's output, where it is erased at the end."""
    from IPython.display import DisplayHandle

    handle, is_shown = DisplayHandle(), False
    next_time = time.monotonic() + DISPLAY_DELAY_SECONDS

    def draw_bar(fraction: float, status: str) -> None:
        nonlocal is_shown, next_time
        if time.monotonic() < next_time:
            return
        element = f'<progress value="{fraction:.3f}"></progress>'
        markup = f"{html.escape(description)} {element} {html.escape(status)}"
        content = {"text/html": markup, "text/plain": f"{description} {fraction:.0%} {status}"}
        (handle.update if is_shown else handle.display)(content, raw=True)
        is_shown, next_time = True, time.monotonic() + NOTEBOOK_REFRESH_SECONDS

    try:
        yield draw_bar
    finally:
        if is_shown:
            handle.update({"text/plain": ""}, raw=True)


@contextmanager
def show_on_terminal(description: str) -> Iterator[Updater]:
    """Yield a function that draws the bar on standard error, from which it is erased at the end."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    display = Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(bar_width=24),
        TimeElapsedColumn(),
        TextColumn("{task.fields[status]}", markup=False),
        console=Console(stderr=True),
        transient=True,
        # Redirection prints above the bar, on stderr. Output for a pipe must stay on stdout.
        redirect_stdout=bool(sys.stdout and sys.stdout.isatty()),
    )
    task = display.add_task(description, total=None, status="")
    timer = threading.Timer(DISPLAY_DELAY_SECONDS, display.start)
    timer.start()
    try:
        yield lambda fraction, status: display.update(
            task, total=1, completed=fraction, status=status
        )
    finally:
        timer.cancel()
        timer.join()
        if display.live.is_started:
            display.stop()
