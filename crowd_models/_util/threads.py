"""Threads for kernels, NumPy and Arrow, which release the GIL."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def in_threads[T, R](
    work: Callable[[T], R], jobs: Iterable[T], cores: int | None = None
) -> list[R]:
    """``work`` on each job, in order. After an error or Ctrl-C, no further job is begun."""
    jobs = list(jobs)
    if len(jobs) < 2:
        return [work(job) for job in jobs]
    pool = ThreadPoolExecutor(cores or available_cores())
    try:
        return list(pool.map(work, jobs))
    finally:
        pool.shutdown(cancel_futures=True)
