"""Threads for kernels, NumPy and Arrow, which release the GIL."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor

from joblib import cpu_count


def in_threads[T, R](
    work: Callable[[T], R], jobs: Iterable[T], cores: int | None = None
) -> list[R]:
    """``work`` on each job, in order. After an error or Ctrl-C, no further job is begun."""
    jobs = list(jobs)
    if len(jobs) < 2:
        return [work(job) for job in jobs]
    pool = ThreadPoolExecutor(cores or cpu_count())
    try:
        return list(pool.map(work, jobs))
    finally:
        pool.shutdown(cancel_futures=True)
