"""What goes into the store."""

import hashlib
import json
import time
import uuid
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import IO, Any, TypeVar

from pydantic import BaseModel

from stopwise.spec import Paths, parse
from stopwise.spec.jobs import Status
from stopwise_service.npy import read_npy, write_npy

MAX_ECHOED_REQUEST = 1_000_000
Parsed = TypeVar("Parsed", bound=BaseModel)


def new_id() -> str:
    return uuid.uuid4().hex


@dataclass(frozen=True)
class StoredRequest:
    """A request as JSON, with the caller's own paths beside it in binary."""

    text: str
    npy: bytes | None = None
    kind: str = "price"
    """The request's key in `jobs.kinds.KINDS`."""

    @classmethod
    def of(cls, request: BaseModel, kind: str = "price") -> "StoredRequest":
        model = getattr(request, "model", None)
        if not isinstance(model, Paths):
            return cls(request.model_dump_json(exclude_unset=True), None, kind)
        text = request.model_dump_json(exclude_unset=True, exclude={"model": {"values"}})
        return cls(text, write_npy(model.values), kind)

    def restore(self, request_type: type[Parsed]) -> Parsed:
        data = json.loads(self.text)
        if self.npy is not None:
            data["model"]["values"] = read_npy(self.npy)
        return parse(request_type, data)


@dataclass(frozen=True)
class Submission:
    """Who sent a job or batch, and how to know it if they send it again."""

    owner: str
    idempotency_key: str | None = None
    fingerprint: str | None = None
    id: str = field(default_factory=new_id)
    created_at: float = field(default_factory=time.time)

    @classmethod
    def of(cls, owner: str, key: str | None, content: Iterable[bytes | IO[bytes]]) -> "Submission":
        if key is None:
            return cls(owner)
        return cls(owner, digest([owner.encode(), key.encode()]), digest(content))


@dataclass(frozen=True)
class NewRow:
    """A row of a batch: a request, or else the error that reading it gave."""

    origin: str
    request: StoredRequest | None
    error: str | None

    @property
    def size(self) -> int:
        """In characters."""
        return len(self.origin) + len(self.request.text if self.request else self.error or "")


@dataclass(frozen=True)
class Work:
    """A job or a row, with all that running it takes."""

    id: str
    request: StoredRequest
    origin: str | None = None
    """For a row, JSON that says where in its book it was."""


@dataclass(frozen=True)
class Ending:
    """How a job ended; the documents are JSON text."""

    status: Status
    started_at: float | None = None
    progress: str | None = None
    result: str | None = None
    error: str | None = None
    finished_at: float = field(default_factory=time.time)
    parts: int | None = None
    """How many parts of the result's text are stored already. `result` is then the rest."""


@dataclass(frozen=True, kw_only=True)
class Fresh(Ending):
    """A job that ended as it was accepted, as the store would give it back."""

    id: str
    created_at: float
    request: str | None

    @staticmethod
    def of(submission: Submission, request: StoredRequest, ending: Ending) -> "Fresh":
        echo = request.text if len(request.text) <= MAX_ECHOED_REQUEST else None
        return Fresh(**vars(ending), id=submission.id, created_at=submission.created_at, request=echo)


def digest(parts: Iterable[bytes | IO[bytes]]) -> str:
    return hashlib.sha256(b"".join(map(_sha256, parts))).hexdigest()


def _sha256(part: Any) -> bytes:
    if isinstance(part, bytes):
        return hashlib.sha256(part).digest()
    part.seek(0)
    return hashlib.file_digest(part, "sha256").digest()
