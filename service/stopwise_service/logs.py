"""One JSON object a line, on standard error."""

import json
import logging
import traceback
from contextvars import ContextVar
from datetime import UTC, datetime
from typing import Any

request_id: ContextVar[str | None] = ContextVar("request_id", default=None)


def fields(**values: Any) -> dict[str, Any]:
    """The `extra` of a log call that has structured fields."""
    return {"fields": values}


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "message": record.getMessage(),
            "request_id": request_id.get(),
            **getattr(record, "fields", {}),
        }
        if record.exc_info and (error := record.exc_info[1]):
            # The error's own message is left out, because it may quote a contract.
            entry["error"] = type(error).__name__
            entry["traceback"] = "".join(traceback.format_tb(error.__traceback__) + getattr(error, "__notes__", []))
        return json.dumps({name: value for name, value in entry.items() if value is not None})


def configure(level: str) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter())
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.captureWarnings(True)
    logging.getLogger("stopwise_service").setLevel(level.upper())
