"""How far a job gets in its first trip to a worker."""

from stopwise.spec import Request, parse
from stopwise_service.jobs import opening
from stopwise_service.settings import Limits
from stopwise_service.store.records import Ending, StoredRequest, Work
from tests.solver.deals import basket, bermudan, black_scholes


def opened(monkeypatch, tolerance):
    monkeypatch.setattr(opening, "ALONE_SECONDS", 600)
    request = {"model": black_scholes([100] * 4), "contract": basket("max", "call", 100, bermudan(1, 3))}
    stored = StoredRequest.of(parse(Request, request | {"solver": {"tolerance": tolerance}}))
    return opening.admit(Work("job", stored), Limits(), 1e-9)


def test_a_job_with_no_round_to_share_ends_there(monkeypatch):
    assert isinstance(opened(monkeypatch, 0.1), Ending)


def test_a_job_leaves_with_its_results_at_the_first_round_that_workers_could_share(monkeypatch):
    begun = opened(monkeypatch, 0.001)
    assert isinstance(begun, opening.Begun)
    assert len(begun.results) >= 2  # the pilot run and the fit
