"""Opens the database for one server alone, and brings its schema up to date."""

import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path
from typing import Any, Self

from alembic import command
from alembic.config import Config
from filelock import FileLock, Timeout
from sqlalchemy import URL, Connection, create_engine, event, make_url, text
from sqlalchemy.exc import DBAPIError

ADVISORY_LOCK = int.from_bytes(b"stopwise")


class DatabaseUnusable(Exception):
    """The server cannot run on this database; the message says why."""


class Database:
    def __init__(self, url: str) -> None:
        address = _address(url)
        self._is_sqlite = address.get_backend_name() == "sqlite"
        # Parameters hold contracts, which must stay out of error messages.
        self._engine = create_engine(address, hide_parameters=True, pool_pre_ping=not self._is_sqlite)
        self._writer = threading.Lock()  # SQLite would make a second writer sleep and retry
        self._claim: Connection | None = None
        self._resources = ExitStack()

    def __enter__(self) -> Self:
        with ExitStack() as resources:
            resources.callback(self._engine.dispose)
            resources.callback(self._drop_claim)
            if self._is_sqlite:
                resources.enter_context(self._own_file())
            self.keep_claim()
            self._migrate()
            self._resources = resources.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._resources.close()

    def reading(self) -> AbstractContextManager[Connection]:
        return self._engine.connect()

    @contextmanager
    def writing(self) -> Iterator[Connection]:
        """A transaction that is on disk when the block ends."""
        with self._writer, self._engine.begin() as connection:
            yield connection

    def keep_claim(self) -> None:
        """Holds PostgreSQL's lock. It goes with its connection, so it has to be taken again after an outage."""
        if self._is_sqlite:
            return
        try:
            if self._claim is not None:
                self._claim.execute(text("SELECT 1"))
                return
        except DBAPIError:
            self._drop_claim()
        claim = self._engine.connect().execution_options(isolation_level="AUTOCOMMIT")
        if not claim.scalar(text("SELECT pg_try_advisory_lock(:lock)"), {"lock": ADVISORY_LOCK}):
            claim.close()
            raise self._in_use()
        self._claim = claim

    def _drop_claim(self) -> None:
        if self._claim is not None:
            self._claim.close()
            self._claim = None

    def _own_file(self) -> AbstractContextManager[Any]:
        file = Path(str(self._engine.url.database)).resolve()
        file.parent.mkdir(parents=True, exist_ok=True)
        if not file.exists():
            file.touch(mode=0o600)
        event.listen(self._engine, "connect", _configure_sqlite)
        try:
            return FileLock(f"{file}.lock").acquire(blocking=False)
        except Timeout:
            raise self._in_use() from None

    def _in_use(self) -> DatabaseUnusable:
        return DatabaseUnusable(f"Another server is using {self._engine.url}. Stop it, or give this one a --database")

    def _migrate(self) -> None:
        config = Config()
        config.set_main_option("script_location", "stopwise_service.store:migrations")
        with self.writing() as connection:
            if self._is_sqlite:  # its driver would commit each schema change on its own
                connection.exec_driver_sql("BEGIN")
            config.attributes["connection"] = connection
            command.upgrade(config, "head")


def _address(url: str) -> URL:
    address = make_url(url)
    if address.drivername in ("postgres", "postgresql"):
        return address.set(drivername="postgresql+psycopg")
    if address.get_backend_name() not in ("sqlite", "postgresql"):
        raise DatabaseUnusable("The database must be sqlite:///FILE or postgresql://USER@HOST/NAME")
    if address.get_backend_name() == "sqlite" and address.database in (None, "", ":memory:"):
        raise DatabaseUnusable("A database in memory would lose jobs; name a file, as in sqlite:///jobs.db")
    return address


def _configure_sqlite(connection: Any, _: object) -> None:
    for pragma in ("journal_mode = WAL", "synchronous = FULL", "foreign_keys = ON"):
        connection.execute(f"PRAGMA {pragma}")
