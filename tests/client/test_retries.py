"""The client against a scripted transport, for the faults that a healthy server never shows."""

import pickle
import time
from email.utils import formatdate

import httpx
import pytest

from stopwise_client import Busy, Client, ConnectionFailed, Rejected, ServerError, Unauthorized
from tests.service.samples import PUT, price

JOB = {"id": "j1", "status": "queued", "created_at": "2027-01-15T00:00:00Z"}
ACCEPTED = httpx.Response(202, json=JOB)


def refusal(status, **headers):
    return httpx.Response(status, json={"title": "No", "status": status, "detail": "Not now"}, headers=headers)


@pytest.fixture
def pauses(monkeypatch):
    taken = []
    monkeypatch.setattr(time, "sleep", taken.append)
    return taken


def scripted(*answers, **settings):
    """A client whose server gives these answers in turn, and the list of what it was sent."""
    sent = []

    def answer(request):
        sent.append(request.headers.copy())
        if isinstance(next_answer := answers[len(sent) - 1], Exception):
            raise next_answer
        return next_answer

    return Client("http://127.0.0.1:1", transport=httpx.MockTransport(answer), **settings), sent


def test_retries_back_off_and_share_one_key_which_the_next_call_does_not(pauses):
    client, sent = scripted(httpx.ReadError("reset"), httpx.Response(502), refusal(503), ACCEPTED, ACCEPTED)
    assert client.submit(PUT).id == client.submit(PUT).id == "j1"
    keys = [headers["Idempotency-Key"] for headers in sent]
    assert (len(set(keys[:4])), len(set(keys))) == (1, 2)
    assert 0 < pauses[0] <= pauses[1] <= pauses[2] <= 1


def test_retry_after_is_honoured_as_seconds_or_a_date(pauses):
    later = formatdate(time.time() + 100, usegmt=True)
    client, _ = scripted(*(refusal(429, **{"Retry-After": after}) for after in ["7", later, "soon"]), ACCEPTED)
    client.submit(PUT)
    assert pauses[0] == 7
    assert 30 < pauses[1] <= 100
    assert pauses[2] <= 1


@pytest.mark.parametrize(("after", "timeout"), [("7", 5), ("86400", None)])
def test_a_pause_that_is_too_long_raises_at_once(pauses, after, timeout):
    client, _ = scripted(refusal(429, **{"Retry-After": after}))
    with pytest.raises(Busy):
        client.price(PUT, timeout=timeout)
    assert pauses == []


@pytest.mark.parametrize(("status", "error"), [(401, Unauthorized), (422, Rejected), (500, ServerError)])
def test_a_lasting_refusal_is_not_retried(status, error):
    client, sent = scripted(refusal(status))
    with pytest.raises(error, match="Not now") as caught:
        client.price(PUT)
    assert (len(sent), caught.value.status) == (1, status)
    assert pickle.loads(pickle.dumps(caught.value)).problem == caught.value.problem


def test_losing_the_server_during_a_wait_keeps_the_job_id(pauses):
    client, sent = scripted(ACCEPTED, *[httpx.ConnectError("refused")] * 3, retries=2)
    with pytest.raises(ConnectionFailed, match=r"127\.0\.0\.1:1: refused") as caught:
        client.price(PUT)
    assert (caught.value.id, len(sent)) == ("j1", 4)


@pytest.mark.parametrize("status", [200, 500])
def test_an_answer_from_something_else_says_so(status):
    client, _ = scripted(httpx.Response(status, text="<html>Welcome</html>"))
    with pytest.raises(ServerError, match=r"not (a|from) Stopwise"):
        client.price(PUT)


def test_the_key_comes_from_the_environment(monkeypatch):
    monkeypatch.setenv("STOPWISE_API_KEY", "secret\n")
    client, sent = scripted(ACCEPTED)
    client.submit(PUT)
    assert sent[0]["Authorization"] == "Bearer secret"


@pytest.mark.parametrize(
    ("settings", "cause"), [({"url": "localhost:8000"}, "needs http://"), ({"api_key": "a\nb"}, "cannot carry")]
)
def test_bad_settings_are_named(settings, cause):
    with pytest.raises(ValueError, match=cause):
        Client(**settings)


def test_a_newer_servers_answer_is_read(server):
    result = price(server, PUT) | {"novelty": 1}
    result["interval"] |= {"novelty": 2}
    result["solver"] |= {"novelty": 3, "method": "novel"}
    result["solver"]["basis"] |= {"novelty": 4}
    progress = {"stage": "novel", "seconds": 1}
    job = JOB | {"status": "succeeded", "result": result, "progress": progress, "novelty": 5}
    client, _ = scripted(httpx.Response(200, json=job))
    read = client.job("j1").result()
    assert (read.price, read.novelty, read.solver.novelty, read.solver.method) == (result["price"], 1, 3, "novel")
    assert "novel" in read.model_dump_json()
