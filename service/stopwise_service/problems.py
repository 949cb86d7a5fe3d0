"""Refusals, and the problem documents that they become."""

from stopwise.spec.problems import problem

RETRY_SOON = {"Retry-After": "1"}


class Refusal(Exception):
    """Ends an HTTP request with a problem document."""

    def __init__(self, status: int, detail: str, headers: dict[str, str] | None = None) -> None:
        self.problem = problem(status, detail)
        self.headers = headers
