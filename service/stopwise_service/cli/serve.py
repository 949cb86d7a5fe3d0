"""`stopwise serve`."""

import os
import signal
import sys
import threading
from contextlib import AbstractContextManager, ExitStack
from typing import TYPE_CHECKING, Annotated, Any, NoReturn

import typer

if TYPE_CHECKING:
    from stopwise_service.engines.base import Engine
    from stopwise_service.settings import Settings

BAD_SETTINGS = 2
LAST_THREAD_SECONDS = 2
EXTRAS = {"distributed": "cluster", "psycopg": "postgres"}


def serve(
    port: Annotated[int | None, typer.Option(help="By default 8000.")] = None,
    host: Annotated[str | None, typer.Option(help="By default 127.0.0.1. Others need STOPWISE_API_KEYS.")] = None,
    workers: Annotated[int | None, typer.Option(help="Processes; by default one for each CPU allowed.")] = None,
    database: Annotated[str | None, typer.Option(help="SQLAlchemy URL; by default SQLite in your data folder.")] = None,
    scheduler: Annotated[str | None, typer.Option(help="A Dask scheduler's address, to run tasks there.")] = None,
    no_auth: Annotated[bool | None, typer.Option("--no-auth", help="Listen beyond loopback with no keys.")] = None,
) -> None:
    """Run the service. Each option is also an environment variable: STOPWISE_PORT, and so on."""
    from stopwise_service import logs

    settings = _settings(port=port, host=host, workers=workers, database=database, scheduler=scheduler, no_auth=no_auth)
    logs.configure(settings.log_level)
    # After draining, uvicorn raises the signal again, whose default would skip the closing of workers and store.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    try:
        with _engine(settings) as engine:  # first, so that workers warm up while the rest is imported
            _serve(settings, engine)
    except ModuleNotFoundError as error:
        if error.name not in EXTRAS:
            raise
        _refuse(f'This needs an extra. In the checkout, run: pip install ".[{EXTRAS[error.name]}]"')


def _settings(**options: Any) -> "Settings":
    from pydantic import ValidationError

    from stopwise_service.settings import Settings

    try:
        return Settings(**{name: value for name, value in options.items() if value is not None})
    except ValidationError as error:
        faults = [[*(f"STOPWISE_{name}".upper() for name in each["loc"][:1]), each["msg"]] for each in error.errors()]
        _refuse("\n".join(": ".join(fault).removeprefix("Value error, ") for fault in faults))


def _engine(settings: "Settings") -> "AbstractContextManager[Engine]":
    if settings.scheduler:
        from stopwise_service.engines.cluster import Cluster

        return Cluster(settings.scheduler, settings.tls_ca_file, settings.tls_cert, settings.tls_key)

    from loky import cpu_count  # unlike the standard library's, it heeds a container's CPU limit

    from stopwise_service.engines.pool import Pool

    return Pool(settings.workers or cpu_count(), compile_ahead=True)


def _serve(settings: "Settings", engine: "Engine") -> None:
    from alembic.util import CommandError
    from sqlalchemy.exc import SQLAlchemyError

    from stopwise_service.jobs.runner import Runner
    from stopwise_service.server import Server
    from stopwise_service.store.database import Database, DatabaseDown, DatabaseUnusable
    from stopwise_service.store.queries import Store

    with ExitStack() as opened:
        try:
            database = opened.enter_context(Database(settings.database, settings.database_seconds))
        except CommandError as error:
            _refuse(f"The database belongs to a later version of Stopwise, or to another program: {error}")
        except (DatabaseDown, DatabaseUnusable, SQLAlchemyError, OSError, ValueError) as error:
            _refuse(f"Cannot use the database: {getattr(error, 'orig', error)}")
        try:
            Server(Runner(Store(database), engine, settings)).run()
        finally:
            _leave_soon(failed=isinstance(sys.exception(), Exception) or bool(getattr(sys.exception(), "code", 0)))


def _leave_soon(failed: bool) -> None:
    """Python waits for its threads, but one that reads a book or waits for a frozen database holds nothing of worth."""
    timer = threading.Timer(LAST_THREAD_SECONDS, os._exit, [int(failed)])
    timer.daemon = True
    timer.start()


def _refuse(message: str) -> NoReturn:
    typer.echo(message, err=True)
    raise typer.Exit(BAD_SETTINGS)
