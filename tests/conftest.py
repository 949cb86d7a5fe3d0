import signal
from contextlib import ExitStack

import pytest

from tests.servers import Server

# A run in the background starts with SIGINT ignored, and so would the commands that tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)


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
