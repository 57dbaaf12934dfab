"""One progress bar for long work, whichever of its stages is running.

Work that ends quickly shows nothing. Where standard error is not a terminal or a notebook, a plain
line now and then says that the work goes on.
"""

import math
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from threading import Event, Thread

_QUIET_SECONDS = 2.0
_SECONDS_PER_LINE = 15.0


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
