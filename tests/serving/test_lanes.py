import asyncio
import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kerasgx.server.lanes import Capacity, Lane
from kerasgx.serving import BusyError
from kerasgx.serving.instances import FieldError

CAPACITY = Capacity(batch_instances=4, batch_bytes=100, requests=2, held_bytes=100)


def doubling(batches):
    def work(jobs):
        batches.append([number for job in jobs for number in job.instances])
        if 0 in batches[-1]:
            raise FieldError("", "zero")
        if -1 in batches[-1]:
            int("a fault of ours")
        return [[2 * number for number in job.instances] for job in jobs]

    return work


def answers(lane, requests):
    async def all_at_once():
        asked = (lane.answer(one, None, len(one)) for one in requests)
        return await asyncio.gather(*asked, return_exceptions=True)

    return asyncio.run(all_at_once())


@given(st.lists(st.lists(st.integers(0, 9), min_size=1, max_size=9), max_size=9))
def test_each_request_gets_its_own_answers_or_its_own_error(requests):
    found = answers(Lane(doubling([]), CAPACITY), [[-1], *requests])
    assert type(found[0]) is ValueError
    for request, answer in zip(requests, found[1:], strict=True):
        if 0 in request:
            assert str(answer) == f"instances[{request.index(0)}]: zero"
        else:
            assert answer == [2 * number for number in request]


def test_small_requests_share_a_batch_and_a_large_one_takes_turns():
    batches = []
    answers(Lane(doubling(batches), CAPACITY), [[1] * 8, [2], [3], [4]])
    assert batches == [[1] * 4, [2, 3, 4], [1] * 4]


def test_a_slow_lane_holds_up_no_other():
    done = threading.Event()
    slow = Lane(lambda jobs: [[done.wait(10)]], CAPACITY)
    quick = Lane(lambda jobs: [[done.set()]], CAPACITY)

    async def both():
        return await asyncio.gather(slow.answer([1], None, 1), quick.answer([1], None, 1))

    assert asyncio.run(both()) == [[True], [None]]


def test_overload_is_refused_and_leaves_no_trace():
    lane = Lane(doubling([]), CAPACITY)
    for _ in range(2):
        with lane.admitted() as hold, lane.admitted():
            with pytest.raises(BusyError), lane.admitted():
                pass
            hold(100)
            with pytest.raises(BusyError):
                hold(1)
