"""Log messages and progress bars, on stderr."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

LOG_INTERVAL_SECONDS = 20

console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)

type ProgressCallback = Callable[[int, str], None]


def log_info(message: str) -> None:
    console.print(message)


def log_warning(message: str) -> None:
    console.print(f"Warning: {message}")


@contextmanager
def show_progress(title: str, total: int, initial: int = 0) -> Iterator[ProgressCallback]:
    """Yield `update(completed, status)`, which draws a bar on a terminal and otherwise logs."""
    if not console.is_terminal:
        yield _create_progress_logger(title, total, initial)
        return
    status_column = TextColumn("{task.description}", markup=False)
    columns = title, BarColumn(20), MofNCompleteColumn(), TimeRemainingColumn(), status_column
    with Progress(*columns, console=console, refresh_per_second=2) as bar:
        task = bar.add_task("", total=total, completed=initial)
        yield lambda completed, status: bar.update(task, completed=completed, description=status)


def _create_progress_logger(title: str, total: int, initial: int) -> ProgressCallback:
    started_at = logged_at = time.monotonic()

    def log_progress(completed: int, status: str) -> None:
        nonlocal logged_at
        now = time.monotonic()
        if completed > initial and (completed == total or now - logged_at > LOG_INTERVAL_SECONDS):
            logged_at = now
            remaining_seconds = (now - started_at) * (total - completed) / (completed - initial)
            remaining_time = timedelta(seconds=round(remaining_seconds))
            log_info(f"{title} {completed:,}/{total:,}, {remaining_time} left  {status}")

    return log_progress
