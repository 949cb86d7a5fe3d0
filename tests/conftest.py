import signal
from contextlib import ExitStack

import pytest

from tests.servers import Server

# A run in the background starts with SIGINT ignored, and so would the commands that tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)

SLOW = (
    "service/web/",
    "test_docs.py",
    "service/engines/test_cluster.py",
    "service/jobs/test_fairness.py",
    "service/api/test_openapi.py",
    "service/test_packaging.py",
    "service/store/test_postgres.py",
    "solver/methods/regression/test_perpetual.py",
)
"""The starts of the tests' ids. Those that need a browser, PostgreSQL or Dask are all here."""


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A test that starts a server of its own is slow too."""
    for item in items:
        if item.nodeid.removeprefix("tests/").startswith(SLOW) or "start_server" in item.fixturenames:
            item.add_marker("slow")


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """A real keyless server with two workers, shared by all tests. Cancel any long job that you leave on it."""
    with Server(tmp_path_factory.mktemp("server"), workers=2) as shared:
        yield shared


@pytest.fixture
def start_server(tmp_path_factory):
    """Starts a server of the test's own, with the given settings."""
    with ExitStack() as servers:
        yield lambda **settings: servers.enter_context(Server(tmp_path_factory.mktemp("server"), **settings))
