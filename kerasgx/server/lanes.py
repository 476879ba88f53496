"""Gathering concurrent requests into batches, and keeping one's fault from the others."""

import asyncio
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

from kerasgx import progress
from kerasgx.faults import is_a_refusal
from kerasgx.serving.errors import BusyError, RefusedError, ServingError
from kerasgx.serving.instances import FieldError
from kerasgx.serving.instances.base import Fields

_MOST_WAIT_SECONDS = 10.0


class OptionError(FieldError):
    """A mistake in a field of the request that is not one of its instances."""


@dataclass(frozen=True)
class Job:
    """Some of one request's instances, from its position `start` on."""

    instances: list[Any]
    request: Any
    start: int = 0


Work = Callable[[Sequence[Job]], list[list[Fields]]]
"""A function that answers every instance of each job, or fails as a whole."""


@dataclass(frozen=True)
class Capacity:
    """How much a lane takes on."""

    batch_instances: int
    batch_bytes: int
    """The most bytes in a batch. Size stands for work, which is unknown until a request is read."""
    requests: int
    held_bytes: int
    threads: int = 1
    """How many batches run at once."""


@dataclass(frozen=True)
class _Waiting:
    job: Job
    size: float
    answer: asyncio.Future[list[Fields]]
    since: float = field(default_factory=time.monotonic)


class Lane:
    """A queue of jobs with its own threads. Jobs that arrive during a batch form the next one.

    No job waits for a batch to fill, so a lone request is answered at once. All but the work itself
    happens in the event loop, and so needs no lock.

    Args:
        times: Returns the factor by which a batch may be larger, for the model that is served now.
    """

    def __init__(
        self, work: Work, capacity: Capacity, times: Callable[[], int] = lambda: 1
    ) -> None:
        self._work, self._capacity, self._times = work, capacity, times
        self._threads, self._waiting = ThreadPoolExecutor(capacity.threads), deque[_Waiting]()
        self._draining: list[asyncio.Task[None]] = []
        self._requests = self._bytes = 0

    @contextmanager
    def admitted(self) -> Iterator[Callable[[int], None]]:
        """Holds a request's place, and yields a function that counts its bytes as they come."""
        waited = time.monotonic() - self._waiting[0].since if self._waiting else 0
        held = 0

        def hold(size: int) -> None:
            nonlocal held
            held, self._bytes = held + size, self._bytes + size
            is_full = self._requests > self._capacity.requests or waited > _MOST_WAIT_SECONDS
            if is_full or self._bytes > self._capacity.held_bytes:
                raise BusyError("The server is busy. Try again shortly.")

        self._requests += 1
        try:
            hold(0)
            yield hold
        finally:
            self._requests, self._bytes = self._requests - 1, self._bytes - held

    async def answer(self, instances: list[Any], request: Any, size: int) -> list[Fields]:
        """Answers a request. A large one queues a part at a time, so that others get turns."""
        each, (most, most_bytes) = size / len(instances), self._largest_batch()
        count = max(1, min(most, int(most_bytes / each)))
        answers, loop = [], asyncio.get_running_loop()
        for start in range(0, len(instances), count):
            job = Job(instances[start : start + count], request, start)
            self._waiting.append(
                one := _Waiting(job, each * len(job.instances), loop.create_future())
            )
            self._draining = [task for task in self._draining if not task.done()]
            if len(self._draining) < self._capacity.threads:
                self._draining.append(loop.create_task(self._drain()))
            answers += await one.answer
        return answers

    async def _drain(self) -> None:
        loop = asyncio.get_running_loop()
        while self._waiting:
            batch = self._next_batch()
            jobs = [one.job for one in batch]
            results = await loop.run_in_executor(self._threads, _settled, self._work, jobs)
            for one, result in zip(batch, results, strict=True):
                if one.answer.cancelled():
                    continue
                if isinstance(result, Exception):
                    one.answer.set_exception(result)
                else:
                    one.answer.set_result(result)

    def _largest_batch(self) -> tuple[int, int]:
        times = self._times()
        return times * self._capacity.batch_instances, times * self._capacity.batch_bytes

    def _next_batch(self) -> list[_Waiting]:
        batch, count, size = list[_Waiting](), 0, 0.0
        most, most_bytes = self._largest_batch()
        while self._waiting:
            count, size = count + len(self._waiting[0].job.instances), size + self._waiting[0].size
            if batch and (count > most or size > most_bytes):
                break
            batch.append(self._waiting.popleft())
        return batch


def _settled(work: Work, jobs: Sequence[Job]) -> list[list[Fields] | Exception]:
    """Each job's answers or its own error. A failed batch is halved until the cause is alone."""
    try:
        with progress.hidden():
            return [*work(jobs)] if len(jobs) > 1 else [_alone(work, jobs[0])]
    except Exception as error:
        backend_failed = isinstance(error, ServingError) and not isinstance(error, RefusedError)
        if len(jobs) == 1 or backend_failed:
            return [error] * len(jobs)
    middle = len(jobs) // 2
    return _settled(work, jobs[:middle]) + _settled(work, jobs[middle:])


def _alone(work: Work, job: Job) -> list[Fields]:
    """Answers one job. If that fails, the job is halved until its first bad instance is found."""
    try:
        return work([job])[0]
    except OptionError:
        raise
    except (ValueError, OverflowError, RefusedError) as error:
        if type(error) is ValueError and not is_a_refusal(error):
            raise
        if len(job.instances) == 1:
            path = f".instances[{job.start}]{getattr(error, 'path', '')}"
            raise FieldError(path, getattr(error, "reason", str(error))) from error
    middle = len(job.instances) // 2
    first = replace(job, instances=job.instances[:middle])
    second = replace(job, instances=job.instances[middle:], start=job.start + middle)
    return _alone(work, first) + _alone(work, second)
