"""Reports the steps of a fit, to a progress bar and for `verbose`."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from pykmeans import progress
from pykmeans.backends.jobs import Observer

STOP_MESSAGES = {
    "fixed point": "strict convergence, as no center moved",
    "tolerance": "the center shift is within tolerance",
    "max_iter": "max_iter is reached",
}


@contextmanager
def observe_steps(
    title: str, run_count: int, max_iter: int | None, verbose: bool
) -> Iterator[Observer | None]:
    """Yield the result of `create_observer`. `verbose` opens a bar with `title` if none is open."""
    with progress.bar(title) if verbose and not progress.get_updater() else nullcontext():
        yield create_observer(run_count, max_iter, verbose)


def create_observer(run_count: int, max_iter: int | None, verbose: bool) -> Observer | None:
    """An observer that prints each step if `verbose`, and updates any active progress bar.

    It is None if it would do neither, because an observer costs an exact inertia in each step.
    """
    update_bar, finished_runs = progress.get_updater(), 0
    if update_bar is None:
        return print_step if verbose else None

    def report_step(step: int, inertia: float, stop_reason: str | None) -> None:
        nonlocal finished_runs
        if verbose:
            print_step(step, inertia, stop_reason)
        # The number of steps in a run is not known in advance, so this only approaches 1.
        run_fraction = max(step / (step + 20), step / max_iter if max_iter else 0)
        status = f"run {finished_runs + 1} of {run_count}, step {step}, inertia {inertia:.6g}"
        update_bar((finished_runs + run_fraction) / run_count, status)
        finished_runs += stop_reason is not None

    return report_step


def print_step(step: int, inertia: float, stop_reason: str | None) -> None:
    """Print one iteration's inertia for `verbose`, and `stop_reason` if it was the last."""
    if step == 1:
        print("Initialization complete.")
    print(f"Iteration {step}, inertia {inertia}.")
    if stop_reason:
        print(f"Stopped after iteration {step}: {STOP_MESSAGES[stop_reason]}.")
