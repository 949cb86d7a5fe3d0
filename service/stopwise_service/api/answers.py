"""Shares out the work and the memory of large answers, which a request of a few bytes can ask for."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack
from itertools import islice
from typing import TypeVar

from starlette.types import Message, Send

ANSWERS_AT_ONCE = 2
"""For each owner: the large results that are on their way, and the threads that write batches."""
PIECE = 1 << 20
"""The bytes of a large answer that are sent at once."""
ANSWER = "stopwise.answer"
"""The key of an exchange's `Answer` in its scope."""
Piece = TypeVar("Piece")

_sending: dict[str, asyncio.Semaphore] = defaultdict(lambda: asyncio.Semaphore(ANSWERS_AT_ONCE))
_writers: dict[str, ThreadPoolExecutor] = defaultdict(lambda: ThreadPoolExecutor(ANSWERS_AT_ONCE, "writer"))


class Answer(AsyncExitStack):
    """One exchange's answer. Stay in the block until it has been sent."""

    def __init__(self, send: Send) -> None:
        super().__init__()
        self._send = send
        self._patience: float | None = None

    async def await_turn(self, owner: str, seconds: float) -> None:
        """Call it before a large result is read. A caller who then takes nothing for `seconds` is cut off."""
        if self._patience is None:
            await self.enter_async_context(_sending[owner])
            self._patience = seconds

    async def send(self, message: Message) -> None:
        """In pieces: each waits for the caller to take the last, where a whole body would be copied to a buffer."""
        if self._patience is None or len(body := message.get("body", b"")) <= PIECE:
            return await self._send(message)
        for start in range(0, len(body), PIECE):
            more = start + PIECE < len(body) or message.get("more_body", False)
            async with asyncio.timeout(self._patience):
                await self._send({**message, "body": body[start : start + PIECE], "more_body": more})


async def in_own_threads(owner: str, pieces: Iterator[Piece]) -> AsyncIterator[Piece]:
    """Makes the pieces in the owner's threads, so that its many readers hold up nobody else's."""
    loop = asyncio.get_running_loop()
    while found := await loop.run_in_executor(_writers[owner], list, islice(pieces, 1)):
        yield found[0]
