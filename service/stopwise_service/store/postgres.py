"""Connections to PostgreSQL that give up, and what several servers need of one database."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import psycopg
from sqlalchemy import URL, Connection, Engine, create_engine, event, func, select
from sqlalchemy.engine import ExceptionContext

MIGRATION_LOCK = int.from_bytes(b"migrates")
SOLE_SERVER_LOCK = int.from_bytes(b"stopwise")
"""Version 0.1.0 knows no claims, and holds this advisory lock for as long as it runs."""


class TimedConnection(psycopg.Connection[Any]):
    """A frozen server's kernel still answers TCP keep-alives, so only the client's own clock can tell."""

    answer_seconds: float | None = None

    def wait(self, gen: Any, interval: float = 0.1, timeout: float | None = None) -> Any:
        try:
            return super().wait(gen, interval, timeout or self.answer_seconds)
        except psycopg.OperationalError:
            self.pgconn.finish()  # the connection may be in the middle of a statement
            raise


def postgres_engine(address: URL, seconds: float, **options: Any) -> Engine:
    engine = create_engine(address, **options)

    @event.listens_for(engine, "do_connect")
    def connect(_: object, __: object, arguments: Any, keywords: dict[str, Any]) -> TimedConnection:
        keywords.setdefault("connect_timeout", math.ceil(seconds))
        connection = TimedConnection.connect(*arguments, **keywords)
        connection.answer_seconds = seconds
        # A server that is paused in a transaction must not keep its rows locked.
        connection.execute(f"SET idle_in_transaction_session_timeout = {math.ceil(1000 * seconds)}")
        connection.commit()
        return connection

    @event.listens_for(engine, "handle_error")
    def reconnect(context: ExceptionContext) -> None:
        # After a failover the old connections may live on, to a server that is now read-only.
        if not isinstance(context.original_exception, psycopg.IntegrityError):
            context.is_disconnect = True

    return engine


@contextmanager
def patience(connection: Connection, seconds: float) -> Iterator[None]:
    """Allows each statement in the block this long."""
    driver = connection.connection.dbapi_connection
    assert isinstance(driver, TimedConnection)
    usual, driver.answer_seconds = driver.answer_seconds, seconds
    try:
        yield
    finally:
        driver.answer_seconds = usual


def lock_schema(connection: Connection) -> bool:
    """Lets one server at a time migrate, until its transaction ends. Says whether no server of version 0.1.0 runs."""
    connection.execute(select(func.pg_advisory_xact_lock(MIGRATION_LOCK)))
    return bool(connection.scalar(select(func.pg_try_advisory_xact_lock(SOLE_SERVER_LOCK))))
