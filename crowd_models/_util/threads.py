"""Threads for kernels, NumPy and Arrow, which release the GIL."""

from collections.abc import Callable, Iterable
from concurrent.futures import Future
from threading import Thread

from joblib import cpu_count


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
