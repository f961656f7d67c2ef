"""The choice between sharing a load among threads and gathering it, on a made-up clock."""

import random

import pytest

from estimator_export._tools.serve.pacing import Pacing

CLIENTS = 32


def closed_loop(pacing, rates, calls, now=0.0):
    """Whether each call gathered, where sharing and gathering answer at two `rates`, give or take a tenth."""
    generator, gathered = random.Random(0), []
    for _ in range(calls):
        gathered.append(bool(pacing.wait(now)))
        rows, started = min(pacing.rows, CLIENTS), now
        now += rows / rates[gathered[-1]] * generator.uniform(0.9, 1.1)
        pacing.finish(rows, CLIENTS, started, now)
    return gathered, now


def share_of(flags):
    return sum(flags) / len(flags)


@pytest.mark.parametrize(
    ("rates", "gathers"), [((3000, 3300), True), ((3300, 3000), False), ((3000, 1500), False), ((250, 160), False)]
)
def test_the_faster_way_gets_nearly_all_the_calls(rates, gathers):
    gathered, _ = closed_loop(Pacing(2, 64), rates, 5000)
    assert share_of([one == gathers for one in gathered]) > 0.95


def test_the_choice_follows_a_model_that_is_swapped():
    pacing = Pacing(2, 64)
    _, now = closed_loop(pacing, (3000, 3600), 5000)
    gathered, _ = closed_loop(pacing, (3600, 3000), 10_000, now)
    assert share_of(gathered[5000:]) < 0.05


@pytest.mark.parametrize("rest", [0, 0.2])
def test_clients_that_do_not_wait_for_answers_are_seldom_kept_waiting(rest):
    pacing, generator, gathered = Pacing(2, 64), random.Random(0), []
    _, now = closed_loop(pacing, (3000, 3600), 500)
    for _ in range(5000):
        started = now + rest
        gathered.append(bool(pacing.wait(started)))
        load, now = generator.randint(6, 24), started + 0.006
        pacing.finish(min(load, pacing.rows), load, started, now)
    assert share_of(gathered) < 0.01


def test_a_trial_compares_no_rates_from_before_and_after_a_rest():
    pacing = Pacing(2, 64)
    gathered, now = closed_loop(pacing, (3000, 3900), 55)
    assert gathered[-1]
    gathered, _ = closed_loop(pacing, (1000, 1300), 200, now + 60)
    assert all(gathered[40:80])


@pytest.mark.parametrize("load", [1, 8, 65, 500])
def test_no_light_load_is_waited_for_nor_one_that_fills_a_call(load):
    pacing = Pacing(2, 64)
    _, now = closed_loop(pacing, (3000, 3600), 500)
    assert (pacing.rows, pacing.wait(now), pacing.wait(now + 1)) == (CLIENTS, 0.005, 0)
    for _ in range(200):
        pacing.finish(min(load, pacing.rows), load, now, now := now + 0.006)
        assert (pacing.wait(now), pacing.rows <= 64) == (0, True)


def test_a_clock_that_stands_still_breaks_nothing():
    pacing = Pacing(2, 64)
    for _ in range(200):
        pacing.finish(16, CLIENTS, 1, 1)
    assert (pacing.rows, pacing.wait(1)) == (16, 0)
