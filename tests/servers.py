"""Starts `stopwise serve` on loopback, for tests and benchmarks."""

import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import httpx
import psutil

STOPWISE = str(Path(sys.executable).with_name("stopwise"))


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def eventually(condition, seconds=60):
    """The first true value of `condition()`. The limit only keeps a broken test from hanging."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.02)
    return value


def environment(**settings):
    """This process's environment, with these as its only Stopwise settings."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith("STOPWISE_")}
    return kept | {f"STOPWISE_{name.upper()}": str(value) for name, value in settings.items()}


class Server:
    """A server process with its database and log in `folder`. Keywords are settings, such as `api_keys="a,b"`."""

    def __init__(self, folder, **settings):
        self.settings = {"port": free_port(), "workers": 1, "database": f"sqlite:///{folder}/jobs.db"} | settings
        self.url = f"http://127.0.0.1:{self.settings['port']}"
        limits = httpx.Limits()  # past a limit on idle connections, httpx can close one that a thread has just taken
        self.http = httpx.Client(base_url=self.url, timeout=150, trust_env=False, limits=limits)
        self.log = Path(folder, "server.log")

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()
        self.http.close()

    def start(self):
        with self.log.open("a") as log:
            command = [STOPWISE, "serve"]
            self.process = subprocess.Popen(command, env=environment(**self.settings), stdout=log, stderr=log)
        try:
            eventually(self.ready, 300)  # with no cache, a worker first compiles its kernels
        except BaseException:
            self.kill()
            raise

    def ready(self):
        assert self.process.poll() is None, self.log.read_text()
        try:
            return self.http.get("/readyz").is_success
        except httpx.TransportError:
            return False

    def kill(self):
        self.process.kill()
        self.process.wait()

    def terminate(self, seconds=60):
        """Stops it as a service manager does, and returns its exit code."""
        self.process.terminate()
        return self.process.wait(seconds)

    def workers(self):
        """The pool's processes, which are children of the process that they fork from."""
        return [worker for child in psutil.Process(self.process.pid).children() for worker in child.children()]
