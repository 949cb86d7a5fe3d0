"""Everything that an operator can set. Each field is also the environment variable `STOPWISE_<NAME>`."""

import os
import re
from ipaddress import ip_address
from typing import Annotated, Any, Literal, Self

from platformdirs import user_data_path
from pydantic import (
    BaseModel,
    BeforeValidator,
    ByteSize,
    Field,
    FilePath,
    PositiveFloat,
    PositiveInt,
    SecretStr,
    field_validator,
    model_validator,
)
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from stopwise.spec.base import MAX_ASSETS, MAX_DATES, MAX_PATHS

PREFIX = "STOPWISE_"
CLIENT_SETTINGS = ("url", "api_key")
DEFAULT_PORT = 8000
SERVICE_LINKS = re.compile(r"STOPWISE_(.+_)?(SERVICE_HOST|SERVICE_PORT(_.+)?|PORT(_\d+_(TCP|UDP).*)?)")
"""What Kubernetes sets in every pod for a Service named stopwise, STOPWISE_PORT=tcp://ADDRESS:PORT among them."""


def _split(value: Any) -> Any:
    return [part.strip() for part in value.split(",") if part.strip()] if isinstance(value, str) else value


def _default_database() -> str:
    return f"sqlite:///{user_data_path('stopwise') / 'jobs.db'}"


_COMMA_SEPARATED = BeforeValidator(_split)


class Limits(BaseModel):
    """The settings that hold no secret, and so may travel to the workers."""

    max_body: ByteSize = Field(default=ByteSize(256 << 20), gt=0)
    max_upload_seconds: PositiveFloat = 120
    max_json_depth: int = Field(default=32, ge=1, le=100)
    max_assets: PositiveInt = MAX_ASSETS
    max_dates: PositiveInt = MAX_DATES
    max_paths: PositiveInt = MAX_PATHS
    max_memory: ByteSize = Field(default=ByteSize(2 << 30), gt=0)
    max_seconds: PositiveFloat = 3600
    max_check_seconds: PositiveFloat = 10
    max_queue: PositiveInt = 10_000
    max_batch_rows: PositiveInt = 250_000
    max_queued_rows: PositiveInt = 1_000_000
    max_repeated: ByteSize = Field(default=ByteSize(32 << 20), gt=0)
    max_stored_book: ByteSize = Field(default=ByteSize(1 << 30), gt=0)


class Settings(BaseSettings, Limits):
    model_config = SettingsConfigDict(env_prefix=PREFIX, frozen=True, env_ignore_empty=True, allow_inf_nan=False)

    host: str = "127.0.0.1"
    port: int = Field(default=DEFAULT_PORT, ge=1, le=65535)
    root_path: str = Field(default="", pattern=r"^(/[A-Za-z0-9._~-]+)*/?$")
    workers: PositiveInt | None = None
    database: str = Field(default_factory=_default_database, repr=False)
    database_seconds: float = Field(default=10, gt=0, le=3600)
    lease_seconds: float = Field(default=15, gt=0, le=3600)
    scheduler: str | None = None
    tls_ca_file: FilePath | None = None
    tls_cert: FilePath | None = None
    tls_key: FilePath | None = None

    api_keys: Annotated[list[SecretStr], NoDecode, _COMMA_SEPARATED] = []
    no_auth: bool = False
    allowed_hosts: Annotated[list[str], NoDecode, _COMMA_SEPARATED] = []

    retention_days: float = Field(default=7, gt=0, le=36_500)
    drain_seconds: float = Field(default=20, ge=0)
    log_level: Literal["debug", "info", "warning", "error"] = "info"

    @property
    def limits(self) -> Limits:
        return Limits(**{name: getattr(self, name) for name in Limits.model_fields})

    @field_validator("port", mode="before")
    @classmethod
    def _own_port(cls, port: Any) -> Any:
        return DEFAULT_PORT if str(port).startswith("tcp://") else port  # see SERVICE_LINKS

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.api_keys and self.no_auth:
            raise ValueError("Give either STOPWISE_API_KEYS or --no-auth, not both")
        if not (self.api_keys or self.no_auth or _is_loopback(self.host)):
            raise ValueError(
                f"Listening on {self.host} lets other machines in. "
                "Set STOPWISE_API_KEYS, or pass --no-auth (STOPWISE_NO_AUTH=1) if something else guards the port"
            )
        if self.scheduler and self.workers:
            raise ValueError("--workers sizes the local pool, which --scheduler replaces; give only one")
        if (self.tls_ca_file or self.tls_cert or self.tls_key) and not (self.scheduler or "").startswith("tls://"):
            raise ValueError("The TLS settings are for a Dask cluster, and need --scheduler tls://HOST:PORT")
        if self.max_batch_rows > self.max_queued_rows:
            raise ValueError("STOPWISE_MAX_BATCH_ROWS is more than STOPWISE_MAX_QUEUED_ROWS would ever let in")
        return self


def unknown_variables() -> list[str]:
    """The environment's variables that look like settings but are none, such as a misspelt limit."""
    known = {f"{PREFIX}{name.upper()}" for name in (*Settings.model_fields, *CLIENT_SETTINGS)}
    others = (name for name in map(str.upper, os.environ) if name.startswith(PREFIX) and name not in known)
    return sorted(name for name in others if not SERVICE_LINKS.fullmatch(name))


def _is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
