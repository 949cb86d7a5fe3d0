"""What a running server does by the clock. No chore ends before the server does, whatever it meets."""

import asyncio
import logging
import math
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress

from stopwise_service.jobs.runner import Runner
from stopwise_service.jobs.scheduler import Scheduler
from stopwise_service.logs import fields
from stopwise_service.store.database import DatabaseDown

POLL_SECONDS = 0.1
"""How soon a server learns of what another has queued, ended or cancelled. Its own doings wake it at once."""
RENEWALS_A_LEASE = 5
EXPIRY_SECONDS = 5
PROBE_SECONDS = 2
SECONDS_PER_DAY = 86_400

log = logging.getLogger(__name__)


class Upkeep:
    def __init__(self, runner: Runner, scheduler: Scheduler) -> None:
        self._runner, self._scheduler, self._call = runner, scheduler, runner.store.call
        self._lease = runner.settings.lease_seconds
        self._chores: list[asyncio.Task[None]] = []
        self._failing: set[str] = set()
        self._failed_at = -math.inf
        self._patrolled_at = -math.inf
        self._renewing = asyncio.Lock()

    async def start(self) -> None:
        await self._attempt("lease", self._tend_lease)
        pauses = {
            "lease": (self._tend_lease, lambda: asyncio.sleep(self._lease / RENEWALS_A_LEASE)),
            "queue": (self._tend_queue, self._until_lane_freed),
            "retention": (self._expire, lambda: asyncio.sleep(EXPIRY_SECONDS)),
        }
        self._chores = [asyncio.create_task(self._repeat(name, *each)) for name, each in pauses.items()]

    def stop(self) -> None:
        for chore in self._chores:
            chore.cancel()

    async def probe(self) -> None:
        """Raises `DatabaseDown` unless a write succeeds soon: a full or read-only database still answers reads."""
        try:
            async with asyncio.timeout(PROBE_SECONDS):
                await self._renew()
                await self._call(self._runner.store.prove_room)
        except TimeoutError:
            raise DatabaseDown("no answer") from None

    async def _renew(self) -> None:
        async with self._renewing:
            await self._call(self._runner.claims.renew, self._lease)

    async def _tend_lease(self) -> None:
        await self._renew()
        # After an outage every lease has run out, so the other servers get time to renew theirs.
        if time.monotonic() - self._failed_at > self._lease / 2 and (
            jobs := await self._call(self._runner.claims.reclaim)
        ):
            log.warning("Jobs of a server that is gone are back in the queue", extra=fields(jobs=jobs))

    async def _tend_queue(self) -> None:
        scheduler = self._scheduler
        if time.monotonic() - self._patrolled_at >= POLL_SECONDS:
            self._patrolled_at = time.monotonic()
            await scheduler.reconcile()
            await scheduler.share_progress()
        await scheduler.fill_lanes()
        scheduler.judge_trials()
        await scheduler.pass_on_news()

    async def _expire(self) -> None:
        await self._call(
            self._runner.store.expire, time.time() - self._runner.settings.retention_days * SECONDS_PER_DAY
        )

    async def _until_lane_freed(self) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._runner.lane_freed.wait(), POLL_SECONDS)
        self._runner.lane_freed.clear()

    async def _repeat(
        self, name: str, chore: Callable[[], Awaitable[None]], pause: Callable[[], Awaitable[None]]
    ) -> None:
        while True:
            await self._attempt(name, chore)
            await pause()

    async def _attempt(self, name: str, chore: Callable[[], Awaitable[None]]) -> None:
        """Logs when a chore begins to fail, and when it works again."""
        try:
            await chore()
        except Exception as error:
            self._failed_at = time.monotonic() if name == "lease" else self._failed_at
            if name not in self._failing and isinstance(error, DatabaseDown):
                log.warning("The database is down: %s", error, extra=fields(chore=name))
            elif name not in self._failing:
                log.exception("A chore failed, and will be tried again", extra=fields(chore=name))
            self._failing.add(name)
        else:
            if name in self._failing:
                log.info("A chore works again", extra=fields(chore=name))
            self._failing.discard(name)
