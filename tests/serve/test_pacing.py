"""The choice between sharing a load among threads and gathering it, on a made-up clock."""

import random

import pytest

from estimator_export._tools.serve.pacing import Pacing

CLIENTS = 32


def closed_loop(pacing, rates, calls, start=0.0):
    """Whether each call gathered, where sharing and gathering answer at two `rates`, give or take a tenth."""
    generator, now, gathered = random.Random(0), start, []
    for _ in range(calls):
        gathered.append(bool(pacing.wait))
        rows = min(pacing.rows, CLIENTS)
        now += rows / rates[gathered[-1]] * generator.uniform(0.9, 1.1)
        pacing.finish(rows, CLIENTS, 0.006, now)
    return gathered, now


def share_of(flags):
    return sum(flags) / len(flags)


@pytest.mark.parametrize(("rates", "gathers"), [((3000, 3300), True), ((3300, 3000), False), ((3000, 1500), False)])
def test_the_faster_way_gets_nearly_all_the_calls(rates, gathers):
    gathered, _ = closed_loop(Pacing(2, 64), rates, 5000)
    assert share_of([one == gathers for one in gathered]) > 0.95


def test_the_choice_follows_a_model_that_is_swapped():
    pacing = Pacing(2, 64)
    _, now = closed_loop(pacing, (3000, 3600), 5000)
    gathered, _ = closed_loop(pacing, (3600, 3000), 10_000, now)
    assert share_of(gathered[5000:]) < 0.05


def test_clients_that_do_not_wait_for_answers_are_seldom_kept_waiting():
    pacing, generator, gathered = Pacing(2, 64), random.Random(0), []
    _, now = closed_loop(pacing, (3000, 3600), 500)
    for call in range(5000):
        gathered.append(bool(pacing.wait))
        load = generator.randint(6, 24)
        pacing.finish(min(load, pacing.rows), load, 0.006, now + (call + 1) * 0.006)
    assert 0 < share_of(gathered) < 0.01


@pytest.mark.parametrize("load", [1, 8, 65, 500])
def test_no_light_load_is_waited_for_nor_one_that_fills_a_call(load):
    pacing = Pacing(2, 64)
    _, now = closed_loop(pacing, (3000, 3600), 500)
    assert (pacing.rows, pacing.wait) == (CLIENTS, 0.005)
    for call in range(1, 200):
        pacing.finish(min(load, pacing.rows), load, 0.006, now + call * 0.006)
        assert (pacing.wait, pacing.rows <= 64) == (0, True)
