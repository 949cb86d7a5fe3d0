"""What `/metrics` reports."""

from collections.abc import Callable

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from stopwise.spec.jobs import FINISHED
from stopwise_service.engines.base import Engine

SECONDS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 600)


class Metrics:
    def __init__(self, engine: Engine, running: Callable[[], int]) -> None:
        registry = self.registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.requests = Counter("stopwise_http_requests", "Answers sent.", ["route", "status"], registry=registry)
        self.request_seconds = Histogram(
            "stopwise_http_request_seconds", "Time to answer.", ["route"], buckets=SECONDS, registry=registry
        )
        self.jobs = Counter("stopwise_jobs", "Jobs and rows that have ended.", ["status"], registry=registry)
        self.job_seconds = Histogram(
            "stopwise_job_seconds", "Time from start to end.", buckets=SECONDS, registry=registry
        )
        for status in FINISHED:
            self.jobs.labels(status)
        self.jobs_queued = Gauge("stopwise_jobs_queued", "Single jobs waiting, for all servers.", registry=registry)
        self.rows_queued = Gauge("stopwise_rows_queued", "Rows of batches waiting, likewise.", registry=registry)
        Gauge("stopwise_jobs_running", "Jobs and rows running here.", registry=registry).set_function(running)
        Gauge("stopwise_workers", "Workers ready.", registry=registry).set_function(lambda: engine.workers)
