"""Independent tasks on all cores."""

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from typing import TypeVar

from bathyrestore.runtime.progress import Progress, silent

Item = TypeVar("Item")
Result = TypeVar("Result")


def core_count() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def map_tasks(
    task: Callable[[Item], Result],
    items: Sequence[Item],
    stage: str = "",
    progress: Progress = silent,
    workers: int | None = None,
) -> Iterator[Result]:
    """Results in order. Tasks run only a little ahead of the consumer, which bounds memory."""
    workers = workers or core_count()
    waiting = iter(items)
    running: deque[Future[Result]] = deque()
    pool = ThreadPoolExecutor(workers)
    try:
        progress(stage, 0, len(items))
        for done in range(1, len(items) + 1):
            room = 2 * workers - len(running)
            running.extend(pool.submit(task, item) for item in islice(waiting, room))
            result = running.popleft().result()
            progress(stage, done, len(items))
            yield result
    finally:
        pool.shutdown(cancel_futures=True)
