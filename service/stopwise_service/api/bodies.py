"""Reads request bodies within the limits.

Routes do this themselves, since FastAPI would parse a body of any size or depth on the event loop.
"""

import asyncio
import math
from collections import defaultdict
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, asynccontextmanager
from itertools import accumulate
from tempfile import SpooledTemporaryFile
from typing import IO, Any, TypeVar

import jiter
from fastapi import Request
from starlette.datastructures import Headers
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import ClientDisconnect

from stopwise.spec import invalid
from stopwise_service.jobs.limits import allowance
from stopwise_service.problems import Refusal
from stopwise_service.settings import Limits

JSON, CSV, MULTIPART = "application/json", "text/csv", "multipart/form-data"
XLSX = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"
LARGE_BODY = 1 << 20
LARGE_BODIES_AT_ONCE = 2
"""For each owner. The rest wait unread, so that many uploads cannot fill the memory."""
SMALL_BODY = 1 << 13
"""One of this size is parsed in less time than it takes to wake a thread."""
PARSING_THREADS = 2
"""For each owner."""
BYTES_PARSED = {b",": 32, b'"': 64, b"[": 128, b"{": 256, b":": 512}
"""Roughly what each of these characters leads to in memory. An unknown field costs most, through its error."""

_NOT_PUNCTUATION = bytes(set(range(256)) - set(b'[]{},:"'))
Parsed = TypeVar("Parsed")


class Bodies:
    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._large: dict[str, asyncio.Semaphore] = defaultdict(lambda: asyncio.Semaphore(LARGE_BODIES_AT_ONCE))
        self._parsers: dict[str, ThreadPoolExecutor] = defaultdict(
            lambda: ThreadPoolExecutor(PARSING_THREADS, "parser")
        )

    async def parsing(self, owner: str, parse: Callable[[], Parsed], size: float = math.inf) -> Parsed:
        """Runs in the owner's own threads, unless the work is that of a few bytes."""
        if size <= SMALL_BODY:
            return parse()
        return await asyncio.get_running_loop().run_in_executor(self._parsers[owner], parse)

    @asynccontextmanager
    async def read(self, request: Request, owner: str, *media_types: str) -> AsyncIterator[tuple[str, bytes]]:
        """The media type and the body. Stay in the block for as long as the body, or its parse, is held."""
        chunks: list[bytes] = []
        async with AsyncExitStack() as held:
            media_type = await self._receive(request, owner, media_types, chunks.append, held)
            body = b"".join(chunks)
            chunks.clear()
            yield media_type, body

    @asynccontextmanager
    async def spooled(self, request: Request, owner: str, *media_types: str) -> AsyncIterator[tuple[str, IO[bytes]]]:
        """The media type and the body, which is in a temporary file if it is large."""
        with SpooledTemporaryFile(LARGE_BODY) as file:
            async with AsyncExitStack() as held:
                yield await self._receive(request, owner, media_types, file.write, held), file

    def json(self, body: bytes) -> Any:
        """Strict JSON, except that NaN and infinities pass, for validation to refuse by the field's name."""
        marks = body.replace(b"\\\\", b"").replace(b'\\"', b"").translate(None, _NOT_PUNCTUATION)
        if sum(cost * marks.count(mark) for mark, cost in BYTES_PARSED.items()) > self._limits.max_memory:
            raise Refusal(413, f"This JSON would take too much memory; {allowance(self._limits, 'max_memory')}")
        brackets = b"".join(marks.split(b'"')[::2]).translate(None, b",:")  # the brackets outside strings
        depths = accumulate(1 if bracket in b"[{" else -1 for bracket in brackets)
        if any(depth > self._limits.max_json_depth for depth in depths):
            raise invalid("", f"The JSON is nested too deeply; {allowance(self._limits, 'max_json_depth')}")
        try:
            return jiter.from_json(body.removeprefix(b"\xef\xbb\xbf"), catch_duplicate_keys=True, cache_mode="keys")
        except ValueError as error:
            raise invalid("", f"The body is not valid JSON: {str(error)[:200]}") from None

    async def _receive(
        self,
        request: Request,
        owner: str,
        media_types: Sequence[str],
        keep: Callable[[bytes], Any],
        held: AsyncExitStack,
    ) -> str:
        media_type, size = request.headers.get("content-type", "").partition(";")[0].strip().lower(), 0
        if media_type not in media_types:
            raise Refusal(415, f"Send the header Content-Type: {' or '.join(media_types)}")
        if request.headers.get("content-encoding", "identity").lower() != "identity":
            raise Refusal(415, "Send the body uncompressed, with no Content-Encoding")
        self._check_size(int(request.headers.get("content-length", 0)))
        try:
            async with asyncio.timeout(self._limits.max_upload_seconds):
                async for chunk in request.stream():
                    if size <= LARGE_BODY < size + len(chunk):
                        await held.enter_async_context(self._large[owner])
                    self._check_size(size := size + len(chunk))
                    keep(chunk)
        except (TimeoutError, ClientDisconnect):
            detail = f"The body did not arrive in time; {allowance(self._limits, 'max_upload_seconds')}"
            raise Refusal(408, detail) from None
        return media_type

    def _check_size(self, size: int) -> None:
        if size > self._limits.max_body:
            raise Refusal(413, f"The body is too large; {allowance(self._limits, 'max_body')}")


def form_parts(headers: Headers, body: bytes, *names: str, optional: Sequence[str] = ()) -> dict[str, bytes]:
    """These parts of a multipart body, in order, and no others. Call it in a thread: the parser never yields."""
    return asyncio.run(_form_parts(headers, body, names, optional))


async def _form_parts(headers: Headers, body: bytes, names: Sequence[str], optional: Sequence[str]) -> dict[str, bytes]:
    async def chunks() -> AsyncGenerator[bytes]:
        for start in range(0, len(body), LARGE_BODY):
            yield body[start : start + LARGE_BODY]

    most = len(names) + len(optional)
    parser = MultiPartParser(headers, chunks(), max_files=most, max_fields=most, max_part_size=len(body))
    parser.spool_max_size = len(body)  # the body is in memory already
    try:
        form = await parser.parse()
    except MultiPartException as error:
        raise invalid("", f"The body is not a valid form: {error.message}") from None
    try:
        parts = {name: form[name] for name in (*names, *optional) if name in form}
        if len(parts) < len(form.multi_items()) or not parts.keys() >= set(names):
            more = f", and may have {' and '.join(optional)}" * bool(optional)
            raise invalid("", f"The form should have exactly the parts {' and '.join(names)}{more}")
        return {name: part.encode() if isinstance(part, str) else await part.read() for name, part in parts.items()}
    finally:
        await form.close()
