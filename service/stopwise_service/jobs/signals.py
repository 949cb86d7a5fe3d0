"""Wakes the requests that wait for a job or a batch. For the event loop's thread only."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager

from stopwise.spec import Progress

News = asyncio.Queue[Progress | None]
"""Reports of progress, and then None: it has ended, or the server is stopping."""


class Signals:
    def __init__(self) -> None:
        self._listeners: dict[str, set[News]] = {}
        self._closed = False

    @contextmanager
    def listen(self, id: str) -> Iterator[News]:
        """Listen before reading the store, so that no end can fall between the two."""
        news = News()
        if self._closed:
            news.put_nowait(None)
        self._listeners.setdefault(id, set()).add(news)
        try:
            yield news
        finally:
            self._listeners[id].remove(news)
            if not self._listeners[id]:
                del self._listeners[id]

    def send(self, id: str, progress: Progress | None = None) -> None:
        for news in self._listeners.get(id, ()):
            news.put_nowait(progress)

    def close(self) -> None:
        self._closed = True
        for id in self._listeners:
            self.send(id)
