"""What a running server does by the clock."""

import asyncio
import logging
import signal
import time

from sqlalchemy.exc import OperationalError

from stopwise_service.jobs.runner import PATROL_SECONDS, Runner
from stopwise_service.store.database import DatabaseUnusable

DATABASE_SECONDS = 5
SECONDS_PER_DAY = 86_400

log = logging.getLogger(__name__)


async def patrol(runner: Runner) -> None:
    while True:
        runner.patrol()
        await asyncio.sleep(PATROL_SECONDS)


async def tend_database(runner: Runner) -> None:
    while True:
        try:
            await asyncio.to_thread(runner.store.database.keep_claim)
            await asyncio.to_thread(runner.store.expire, time.time() - runner.settings.retention_days * SECONDS_PER_DAY)
        except OperationalError:
            log.warning("The database is out of reach")
        except DatabaseUnusable:
            log.error("Another server took the database during an outage; stopping")
            signal.raise_signal(signal.SIGTERM)
            return
        await asyncio.sleep(DATABASE_SECONDS)
