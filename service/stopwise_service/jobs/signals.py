"""Wakes the requests that wait for a job or a batch. Only `is_followed` may be called off the event loop."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager

News = asyncio.Queue[str | None]
"""Reports of progress as JSON, if asked for, and then None: it has ended, or the server is stopping."""


class Signals:
    def __init__(self) -> None:
        self._waiters: dict[str, set[News]] = {}
        self._followers: dict[str, set[News]] = {}
        self._closed = False

    @contextmanager
    def listen(self, id: str, progress: bool = False) -> Iterator[News]:
        """Listen before reading the store, so that no end can fall between the two."""
        news = News()
        if self._closed:
            news.put_nowait(None)
        listeners = self._followers if progress else self._waiters
        listeners.setdefault(id, set()).add(news)
        try:
            yield news
        finally:
            listeners[id].remove(news)
            if not listeners[id]:
                del listeners[id]

    @property
    def ids(self) -> set[str]:
        return {*self._waiters, *self._followers}

    def is_followed(self, id: str) -> bool:
        return id in self._followers

    def progressed(self, id: str, progress: str) -> None:
        for news in self._followers.get(id, ()):
            news.put_nowait(progress)

    def ended(self, id: str) -> None:
        for news in (*self._waiters.get(id, ()), *self._followers.get(id, ())):
            news.put_nowait(None)

    def close(self) -> None:
        self._closed = True
        for id in self.ids:
            self.ended(id)
