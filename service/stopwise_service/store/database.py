"""Opens the database, brings its schema up to date, and turns every failure of it into `DatabaseDown`."""

import asyncio
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from pathlib import Path
from typing import Any, Self, TypeVar

from alembic import command
from alembic.config import Config
from filelock import FileLock, Timeout
from sqlalchemy import URL, Connection, create_engine, event, exc, make_url

CONNECTIONS = 10
BULK_SECONDS = 600
"""Allowed to a statement that touches a whole book, or the whole database."""
_Returned = TypeVar("_Returned")


class DatabaseUnusable(Exception):
    """The server cannot run on this database; the message says why."""


class DatabaseDown(Exception):
    """The database is out of reach, frozen, read-only or full. A write may or may not have been made."""


class Database:
    def __init__(self, url: str, seconds: float = 10) -> None:
        """`seconds` is how long the database may take to answer."""
        address = _address(url)
        self.shared = address.get_backend_name() == "postgresql"
        """Whether other servers may be using it."""
        self.suspect = False
        """Whether a write has failed since `Store.prove_room` last succeeded."""
        self._seconds = seconds
        # Parameters hold contracts, which must stay out of error messages.
        options: dict[str, Any] = {"hide_parameters": True, "pool_size": CONNECTIONS, "pool_timeout": seconds}
        if self.shared:
            from stopwise_service.store.postgres import postgres_engine

            self._engine = postgres_engine(address, seconds, **options)
        else:
            self._engine = create_engine(address, **options)
        self._writer = nullcontext() if self.shared else threading.Lock()  # SQLite would sleep and retry
        self._threads = ThreadPoolExecutor(CONNECTIONS, "store")
        self._resources = ExitStack()

    def __enter__(self) -> Self:
        with ExitStack() as resources:
            resources.callback(self._engine.dispose)
            if not self.shared:
                resources.enter_context(self._own_file())
            self._migrate()
            self._resources = resources.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._resources.close()

    async def call(self, query: Callable[..., _Returned], *arguments: Any) -> _Returned:
        """Runs a blocking query off the event loop."""
        asked = time.monotonic()

        def run() -> _Returned:
            if time.monotonic() - asked > self._seconds:  # or callers would wait out each other's time-outs
                raise DatabaseDown("no connection came free")
            return query(*arguments)

        return await asyncio.get_running_loop().run_in_executor(self._threads, run)

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        with _failures(), self._engine.connect() as connection:
            yield connection

    @contextmanager
    def writing(self, bulk: bool = False) -> Iterator[Connection]:
        """A transaction that is on disk when the block ends."""
        try:
            with self._writer, self.reading() as connection, self._patience(connection, bulk), connection.begin():
                yield connection
        except DatabaseDown:
            self.suspect = True
            raise

    def _patience(self, connection: Connection, bulk: bool) -> AbstractContextManager[None]:
        if not (bulk and self.shared):
            return nullcontext()
        from stopwise_service.store.postgres import patience

        return patience(connection, BULK_SECONDS)

    def _own_file(self) -> AbstractContextManager[Any]:
        file = Path(str(self._engine.url.database)).resolve()
        file.parent.mkdir(parents=True, exist_ok=True)
        if not file.exists():
            file.touch(mode=0o600)
        event.listen(self._engine, "connect", _configure_sqlite)
        try:
            return FileLock(f"{file}.lock").acquire(blocking=False)
        except Timeout:
            raise DatabaseUnusable(
                f"Another server is using {self._engine.url}. Stop it, or give this one a --database. "
                "Servers can share only PostgreSQL"
            ) from None

    def _migrate(self) -> None:
        config = Config()
        config.set_main_option("script_location", "stopwise_service.store:migrations")
        with self.writing(bulk=True) as connection:
            if self.shared:
                from stopwise_service.store.postgres import lock_schema

                if not lock_schema(connection):
                    raise DatabaseUnusable("A server of version 0.1.0 is using it, and cannot share it. Stop that one")
            else:
                connection.exec_driver_sql("BEGIN")  # SQLite's driver would commit each schema change on its own
            config.attributes["connection"] = connection
            command.upgrade(config, "head")


@contextmanager
def _failures() -> Iterator[None]:
    try:
        yield
    except exc.IntegrityError:
        raise
    except (exc.DBAPIError, exc.TimeoutError) as error:
        # Later lines of a driver's message may quote a statement's values.
        raise DatabaseDown(str(getattr(error, "orig", error)).partition("\n")[0]) from error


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
