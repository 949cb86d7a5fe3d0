"""A real PostgreSQL on loopback, and what can befall it."""

import os
import shutil
import subprocess
import uuid
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import psycopg

from tests.servers import free_port

INITDB = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)


class Postgres:
    def __init__(self, folder):
        self._folder, self._port = folder, free_port()
        self._user = "postgres" if os.geteuid() == 0 else None  # it refuses to run as root
        if self._user:
            shutil.chown(folder, self._user)
        self._run("initdb", "--username=tester", "--auth=trust", "--encoding=UTF8", "--no-locale", "--no-sync")

    def start(self):
        self._run("pg_ctl", "start", "--log=server.log", "-o", f"-h 127.0.0.1 -p {self._port} -k ''")

    def stop(self):
        self._run("pg_ctl", "stop", "--mode=immediate")

    def new_database(self):
        name = f"test_{uuid.uuid4().hex}"
        execute(self._url("postgres"), f"CREATE DATABASE {name}")
        return self._url(name)

    @contextmanager
    def stopped(self):
        self.stop()
        try:
            yield
        finally:
            self.start()

    @contextmanager
    def read_only(self):
        """As a server is that has stepped down in a failover."""
        with psycopg.connect(self._url("postgres"), autocommit=True) as admin:
            admin.execute("ALTER SYSTEM SET default_transaction_read_only = on")
            admin.execute("SELECT pg_reload_conf()")
            try:
                yield
            finally:
                admin.execute("ALTER SYSTEM RESET default_transaction_read_only")
                admin.execute("SELECT pg_reload_conf()")

    @contextmanager
    def frozen(self):
        main = psutil.Process(int(Path(self._folder, "data", "postmaster.pid").read_text().partition("\n")[0]))
        main.suspend()
        processes = [*main.children(), main]
        try:
            _signal_all(processes, psutil.Process.suspend)
            yield
        finally:
            _signal_all(processes, psutil.Process.resume)

    def _url(self, name):
        return f"postgresql://tester@127.0.0.1:{self._port}/{name}"

    def _run(self, program, *arguments):
        command = [Path(INITDB).with_name(program), "-D", "data", *arguments]
        subprocess.run(command, cwd=self._folder, user=self._user, check=True, timeout=120, stdout=subprocess.DEVNULL)


def execute(url, statement):
    with psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(statement)
        return cursor.fetchall() if cursor.description else None


def _signal_all(processes, send):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            send(process)
