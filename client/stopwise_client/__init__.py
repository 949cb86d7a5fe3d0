"""The Stopwise SDK: `Client(url).price(...)`, with typed requests, results and errors."""

from stopwise import spec as _spec
from stopwise.spec import *  # noqa: F403  # every request and result type, so that one import serves
from stopwise.spec.jobs import Batch, BatchCounts, BatchItem, BookTotal, Job, JobPage, Problem
from stopwise.version import __version__
from stopwise_client.client import AsyncClient, Client
from stopwise_client.errors import (
    ApiError,
    Busy,
    Cancelled,
    ConnectionFailed,
    NotFound,
    Rejected,
    ServerError,
    StopwiseError,
    Unauthorized,
    WaitTimeout,
)
from stopwise_client.handles import BatchHandle, JobHandle, PortfolioHandle

__all__ = [
    "ApiError",
    "AsyncClient",
    "Batch",
    "BatchCounts",
    "BatchHandle",
    "BatchItem",
    "BookTotal",
    "Busy",
    "Cancelled",
    "Client",
    "ConnectionFailed",
    "Job",
    "JobHandle",
    "JobPage",
    "NotFound",
    "PortfolioHandle",
    "Problem",
    "Rejected",
    "ServerError",
    "StopwiseError",
    "Unauthorized",
    "WaitTimeout",
    "__version__",
]
__all__ += _spec.__all__
