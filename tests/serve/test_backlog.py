"""The choice of what waits and what runs, on a simulated clock."""

import heapq
import itertools
import math
import random

import pytest

from estimator_export._tools.serve.backlog import Backlog, Entry

THREADS = 2


def simulate(arrivals, duration, timeout, patience=math.inf):
    """The times from arrival to answer of the requests that were answered in time, and those to a refusal."""
    backlog, order, over = Backlog(THREADS), itertools.count(), set()
    events = [(at, next(order), "arrive", Entry(arrived=at, deadline=at + timeout)) for at in arrivals]
    answered, refused, free = [], [], THREADS

    def plan(at, kind, entry):
        heapq.heappush(events, (at, next(order), kind, entry))

    def end(entry, outcomes):
        if entry not in over:
            over.add(entry)
            outcomes.append(now - entry.arrived)

    while events:
        now, _, kind, entry = heapq.heappop(events)
        if kind == "finish":
            backlog.finish(entry, now)
            free += 1
            end(entry, answered if now < entry.deadline else refused)
        elif kind == "arrive" and backlog.has_time_for(entry.deadline, now):
            backlog.add(entry)
            plan(now + min(timeout, patience), "expire" if timeout < patience else "leave", entry)
        elif entry not in over:
            if kind == "leave":
                backlog.abandon(entry, now)
            backlog.remove(entry)
            end(entry, refused)
        while free and len(backlog):
            for late in backlog.drop_late(now):
                end(late, refused)
            backlog.begin([entry := backlog.next(now)], now)
            free -= 1
            plan(min(now + duration(), entry.deadline), "finish", entry)
    return answered, refused


def at_random(rate, seconds, seed=0):
    generator = random.Random(seed)
    return sorted(generator.uniform(0, seconds) for _ in range(int(rate * seconds)))


@pytest.mark.parametrize("load", [2, 5])
@pytest.mark.parametrize("spread", [0, 0.8])
@pytest.mark.parametrize(
    ("call", "timeout", "patience"),
    [(0.2, 2, math.inf), (0.01, 1, math.inf), (0.5, 2, math.inf), (0.1, 30, 1), (0.01, math.inf, 0.2)],
)
def test_most_of_the_capacity_is_answered_in_time_under_overload(load, spread, call, timeout, patience):
    capacity, seconds, generator = THREADS / call, 500 * call, random.Random(1)
    answered, _ = simulate(
        at_random(load * capacity, seconds), lambda: call * generator.uniform(1 - spread, 1 + spread), timeout, patience
    )
    assert len(answered) > 0.85 * capacity * seconds


def test_what_cannot_be_in_time_is_refused_as_it_arrives():
    _, refused = simulate(at_random(50, 60), lambda: 0.2, 2)
    assert sum(delay == 0 for delay in refused) > 0.95 * len(refused) > 0


def test_nothing_is_refused_below_the_capacity_or_in_a_burst_that_fits():
    assert simulate(at_random(7, 100), lambda: 0.2, 5)[1] == []
    answered, refused = simulate([0, 1, 2, *[3] * 200], lambda: 0.2, 30)
    assert refused == []
    assert answered[3:] == sorted(answered[3:])


def test_calls_that_never_end_do_not_shut_out_quick_ones():
    durations = itertools.chain([math.inf] * 6, itertools.repeat(0.01))
    answered, _ = simulate([*range(0, 12, 2), *[20] * 50], lambda: next(durations), 1)
    assert len(answered) == 50


def test_it_is_stuck_only_when_every_thread_is_well_past_its_deadline():
    backlog, entries = Backlog(THREADS), [Entry(arrived=0, deadline=deadline) for deadline in (1, 50)]
    for entry in entries:
        backlog.begin([entry], 0)
    assert [backlog.is_stuck(now) for now in (10, 50, 60)] == [False, False, True]
    backlog.finish(entries[0], 61)
    assert not backlog.is_stuck(62)


def after_three_calls_of_a_second():
    backlog = Backlog(2)
    for start in (0, 1, 2):
        backlog.begin([first := Entry(arrived=start, deadline=99)], start)
        backlog.finish(first, start + 1)
    return backlog


def test_a_part_of_a_batch_gathers_only_behind_a_call_that_is_on_time():
    backlog = after_three_calls_of_a_second()
    backlog.add(Entry(arrived=3, deadline=99, share=0.5))
    assert backlog.time_to_gather(1, 3, 0) == 0
    backlog.begin([Entry(arrived=3, deadline=99)], 3)
    assert [backlog.time_to_gather(1, 3.5, 0), backlog.time_to_gather(1, 6, 0), backlog.time_to_gather(2, 3.5, 0)] == [
        1.5,
        0,
        0,
    ]
    backlog.add(Entry(arrived=3, deadline=99, share=0.5))
    assert backlog.time_to_gather(1, 3.5, 0) == 0


def test_a_free_model_waits_only_as_long_as_it_is_told_and_not_for_a_full_call():
    backlog = Backlog(2)
    backlog.begin([first := Entry(arrived=0, deadline=99)], 0)
    for _ in range(29):
        backlog.add(Entry(arrived=0.5, deadline=99, share=1 / 30))
    backlog.finish(first, 1)
    assert [backlog.time_to_gather(1, now, wait=0.5) for now in (1, 1.25, 2)] == [0.5, 0.25, 0]
    backlog.add(Entry(arrived=1, deadline=99, share=1 / 30))
    assert backlog.time_to_gather(1, 1, wait=0.5) == 0


def test_a_free_model_does_not_wait_into_the_time_that_a_request_needs():
    backlog = after_three_calls_of_a_second()
    backlog.add(Entry(arrived=3, deadline=99, share=0.1))
    assert backlog.time_to_gather(1, 3, wait=1) == 1
    backlog.add(Entry(arrived=3, deadline=4.5, share=0.1))
    assert backlog.time_to_gather(1, 3, wait=1) == 0
