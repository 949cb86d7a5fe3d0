"""The server's life: it opens the store, serves, and drains when told to stop."""

import asyncio
import gc
import logging
import socket
import sys

import uvicorn

import stopwise.methods.regression.method  # now, rather than during the first request
import stopwise.pricing  # noqa: F401
from stopwise_service.api.app import create_app
from stopwise_service.api.bodies import Bodies
from stopwise_service.jobs.intake import Intake
from stopwise_service.jobs.runner import Runner
from stopwise_service.jobs.scheduler import Scheduler
from stopwise_service.jobs.upkeep import Upkeep
from stopwise_service.rehearsal import rehearse
from stopwise_service.settings import unknown_variables

KEEP_ALIVE_SECONDS = 75
"""Longer than common clients and load balancers keep an idle connection, so that they are the ones to close it."""
LAST_ANSWER_SECONDS = 3
SWITCH_SECONDS = 0.0005
"""An answer takes the interpreter's lock dozens of times, and waits this long each time a thread is reading a book."""

log = logging.getLogger(__name__)


class Server(uvicorn.Server):
    def __init__(self, runner: Runner) -> None:
        settings = runner.settings
        app = self._app = create_app()
        scheduler = Scheduler(runner)
        app.state.runner, app.state.intake, app.state.bodies = runner, Intake(runner, scheduler), Bodies(settings)
        self._upkeep = app.state.upkeep = Upkeep(runner, scheduler)
        config = uvicorn.Config(
            app,
            host=settings.host,
            port=settings.port,
            root_path=settings.root_path.rstrip("/"),
            ws="none",
            lifespan="off",
            log_config=None,
            access_log=False,
            timeout_keep_alive=KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=LAST_ANSWER_SECONDS,
        )
        super().__init__(config)
        self._runner = runner

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await self._upkeep.start()
        await asyncio.create_task(rehearse(self._app, self._runner))  # a task, so that its request id stays in it
        await super().startup(sockets)
        sys.setswitchinterval(SWITCH_SECONDS)
        gc.freeze()  # or each full collection would stall the loop to walk the imported libraries
        for name in unknown_variables():
            log.warning("%s is not a setting, and has no effect", name)
        host = f"[{self.config.host}]" if ":" in self.config.host else self.config.host
        log.info("Serving at http://%s:%d", host, self.config.port)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """Drains first, while callers can still collect their results."""
        seconds = self._runner.settings.drain_seconds
        log.info("Stopping; running jobs have %g seconds to end, or until a second Ctrl-C", seconds)
        await self._runner.drain(seconds, hurry=lambda: self.force_exit)
        self._upkeep.stop()
        await self._runner.resign()
        await super().shutdown(sockets)
