"""Which jobs this server claims, and what it tells and learns through the database.

Each owner has lanes for its single jobs and others for its batches' rows, so nobody's work shuts out anyone else's.
When an owner's lanes for single jobs are full, one more tries its newest job for a moment: a small job ends there,
and a long one goes back to its place in the queue.
"""

from collections import defaultdict

from stopwise.spec import Progress
from stopwise_service.jobs.runner import Runner
from stopwise_service.jobs.turn import Lane, Turn

TRIAL_SECONDS = 1.0
"""Worker time after which a job on trial is taken for a long one."""


class Scheduler:
    """The scheduler's methods are called one at a time, so that a claim in flight is never taken for a stray one."""

    def __init__(self, runner: Runner) -> None:
        self._runner, self._claims, self._call = runner, runner.claims, runner.store.call
        self._untried: dict[str, dict[str, None]] = defaultdict(dict)
        """By owner, oldest first."""
        self._waiting: set[str] = set()
        """Owners that seem to have single jobs in the queue."""
        self._last_batch: dict[str, str] = defaultdict(str)
        self._reported: dict[str, Progress] = {}

    def is_open(self, owner: str, lane: Lane) -> bool:
        """Whether a new job may start in this lane at once, without passing an older one."""
        return self._runner.free(owner, lane) > 0 and (lane == "trial" or owner not in self._waiting)

    def queued(self, owner: str, job_id: str) -> None:
        """Notes a single job that arrived here and could not start."""
        self._waiting.add(owner)
        self._untried[owner][job_id] = None
        self._runner.lane_freed.set()

    async def fill_lanes(self) -> None:
        runner = self._runner
        owners = await self._call(self._claims.owners) if runner.working else []
        self._waiting.intersection_update(owners)
        for owner in owners:
            await self._start_jobs(owner)
            await self._start_rows(owner)
        if runner.working and not owners and not runner.turns:
            runner.chunk_rows.clear()
            runner.result_bytes.clear()

    def judge_trials(self) -> None:
        """A trial that has run out stays if a lane is free, which means that no older job waits."""
        for turn in self._runner.turns:
            if turn.lane == "trial" and turn.share and turn.share.seconds > TRIAL_SECONDS:
                if self._runner.free(turn.owner, "single") > 0:
                    turn.lane = "single"
                else:
                    turn.abandon()

    async def reconcile(self) -> None:
        """Stops what was cancelled elsewhere or lost with the lease, and puts back claims that no answer confirmed."""
        turns = self._runner.turns
        started = [turn for turn in turns if turn.share]
        held = await self._call(self._claims.held)
        for turn in started:
            if held.isdisjoint(turn.job_ids):
                turn.abandon()
        if strays := held.difference(*(turn.job_ids for turn in (*started, *turns))):
            await self._call(self._claims.settle, {}, strays)

    async def share_progress(self) -> None:
        latest = {turn.id: turn.progress for turn in self._runner.turns if turn.progress}
        news = {id: each.model_dump_json() for id, each in latest.items() if each is not self._reported.get(id)}
        if news and self._runner.store.database.shared:
            await self._call(self._claims.report, news)
        self._reported = latest

    async def pass_on_news(self) -> None:
        """Wakes those who wait here for a batch, or for a job that is not running here."""
        runner = self._runner
        if ids := runner.signals.ids - {turn.id for turn in runner.turns}:
            unfinished = await self._call(runner.store.unfinished, ids)
            for id in ids:
                if id not in unfinished:
                    runner.signals.ended(id)
                elif progress := unfinished[id]:
                    runner.signals.progressed(id, progress)

    async def _start_jobs(self, owner: str) -> None:
        runner, untried = self._runner, self._untried[owner]
        if (free := runner.free(owner, "single")) > 0:
            known = len(untried)
            jobs = await self._call(self._claims.claim, owner, None, free)
            if len(jobs) < free:  # the queue was empty, so other servers have taken the rest
                for id in list(untried)[:known]:
                    del untried[id]
            (self._waiting.add if len(jobs) == free else self._waiting.discard)(owner)
            for job in jobs:
                untried.pop(job.id, None)
                runner.start(Turn(owner, "single", [job]))
        while untried and runner.free(owner, "trial") > 0:
            if jobs := await self._call(self._claims.claim_job, untried.popitem()[0]):
                runner.start(Turn(owner, "trial", jobs))

    async def _start_rows(self, owner: str) -> None:
        runner = self._runner
        for _ in range(runner.free(owner, "rows")):
            batch_id = await self._call(self._claims.next_batch, owner, self._last_batch[owner])
            if batch_id is None:
                return
            self._last_batch[owner] = batch_id
            if rows := await self._call(self._claims.claim, owner, batch_id, runner.chunk_rows.get(batch_id, 1)):
                runner.start(Turn(owner, "rows", rows, batch_id))
