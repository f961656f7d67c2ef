import pytest

from estimator_export._tools.serve.budget import Budget, Claim
from estimator_export._tools.serve.failures import Refusal

MIB = 2**20


def admitted(budget, size):
    claim = Claim(budget)
    claim.admit(size)
    return claim


def test_new_bodies_leave_room_for_replies_and_for_small_requests():
    budget = Budget(8 * MIB)
    claims = [admitted(budget, MIB) for _ in range(5)]
    with pytest.raises(Refusal):
        admitted(budget, MIB)
    claims[0].add(3 * MIB)
    with pytest.raises(Refusal):
        claims[1].add(MIB)
    small = [admitted(budget, 2**15) for _ in range(32)]
    with pytest.raises(Refusal):
        admitted(budget, 2**15)
    for claim in claims + small:
        claim.close()
    assert budget.held == 0


def test_only_one_request_may_outgrow_the_budget():
    budget = Budget(8 * MIB)
    first, second = admitted(budget, MIB), admitted(budget, MIB)
    first.replace(100 * MIB)
    with pytest.raises(Refusal):
        second.replace(2 * MIB)


def test_a_request_that_has_ended_claims_no_more():
    budget = Budget(MIB)
    claim = admitted(budget, 1)
    claim.close()
    with pytest.raises(Refusal):
        claim.add(1)
    assert budget.held == 0
