"""Long work: its limits, its threads and its progress bar.

Work that ends quickly shows nothing. Where standard error is not a terminal or a notebook, a plain
line now and then says that the work goes on.
"""

import math
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import wraps
from threading import Event, Thread
from weakref import WeakKeyDictionary

from joblib import cpu_count

_QUIET_SECONDS = 2.0
_SECONDS_PER_LINE = 15.0


class Budget:
    """Limits past which fewer draws, fewer items or a cheaper method are used.

    Work is counted in multiplications: a pass over the votes takes one per vote and class.
    """

    summary: int = 3_000_000_000
    """A summary uses evenly spaced draws past this."""
    check: int = 4_000_000
    """A check, or the regression on gold, uses evenly spaced items past this."""
    gibbs_draw: int = 10_000_000
    """Gibbs sampling adds sweeps unasked only up to this for each stored draw."""
    nuts_rerun: int = 50_000_000_000
    """NUTS repeats a run that mixed poorly only within this: a minute or two."""
    default_sweep: int = 2_000_000
    """`aggregate` uses EM if one sweep would take more."""
    default_cells: int = 62_500
    """It also uses EM past this many workers × classes²."""
    default_run: int = 60_000_000
    """Otherwise it takes as many draws as this allows, within its own bounds."""
    loo_items: int = 20_000
    """`compare` uses a random sample of the items past this many."""
    loo_values: int = 20_000_000
    """Log-likelihoods are of evenly spaced draws past this many items × draws."""


def in_threads[T, R](
    work: Callable[[T], R], jobs: Iterable[T], cores: int | None = None
) -> list[R]:
    """``work`` on each job, in order. After an error or Ctrl-C, no further job is begun.

    A job may be compiling a kernel, which takes long and cannot be stopped. Python would wait at
    exit for the threads of a `ThreadPoolExecutor`, so these are daemons.
    """
    pending: list[tuple[T, Future[R]]] = [(job, Future()) for job in jobs]
    if len(pending) < 2:
        return [work(job) for job, _ in pending]
    queue = iter(pending)

    def serve() -> None:
        for job, result in queue:
            if result.set_running_or_notify_cancel():
                try:
                    result.set_result(work(job))
                except BaseException as error:
                    result.set_exception(error)

    try:
        for _ in range(min(cores or cpu_count(), len(pending))):
            Thread(target=serve, daemon=True).start()
        return [result.result() for _, result in pending]
    finally:
        for _, result in pending:
            result.cancel()


@dataclass
class _Stage:
    title: str
    share: float = 0.0
    began: float = field(default_factory=time.monotonic)

    def __str__(self) -> str:
        if not 0 < self.share < 1:
            return f"{self.title}..."
        left = (time.monotonic() - self.began) * (1 - self.share) / self.share
        return f"{self.title}: {self.share:.0%}, about {math.ceil(left):,} s left"


_stage: ContextVar[_Stage | None] = ContextVar("stage", default=None)


def report_progress(title: str, share: float = 0.0) -> None:
    """Tell the bar, if one is showing, what is being done and what share of that is done."""
    if stage := _stage.get():
        if title != stage.title or not share:
            stage.began = time.monotonic()
        stage.title, stage.share = title, share


@contextmanager
def showing_progress(enabled: bool) -> Iterator[None]:
    """Inside another such block, this one leaves the bar to the outer one."""
    if not enabled or _stage.get():
        yield
        return
    stage, finished = _Stage("Working"), Event()
    token, thread = _stage.set(stage), Thread(target=_show, args=(stage, finished), daemon=True)
    thread.start()
    try:
        yield
    finally:
        finished.set()
        thread.join()
        _stage.reset(token)


def _show(stage: _Stage, finished: Event) -> None:
    if finished.wait(_QUIET_SECONDS):
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn

    console = Console(stderr=True)
    if not (console.is_terminal or console.is_jupyter):
        while not finished.is_set():
            print(stage, file=sys.stderr, flush=True)
            finished.wait(_SECONDS_PER_LINE)
        return
    columns = BarColumn(), TextColumn("{task.description}")
    with Progress(*columns, console=console, transient=True) as bar:
        task = bar.add_task(str(stage), total=1)
        while not finished.wait(0.2):
            bar.update(task, description=str(stage), completed=stage.share, refresh=True)


def once_each[D, T](function: Callable[[D], T]) -> Callable[[D], T]:
    """Compute once for each object, such as some answers, and forget the result along with it."""
    results: WeakKeyDictionary[D, T] = WeakKeyDictionary()

    @wraps(function)
    def recalled(subject: D) -> T:
        if subject not in results:
            results[subject] = function(subject)
        return results[subject]

    return recalled
