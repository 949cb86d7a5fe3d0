"""Who may call: the holder of a key, or, with no keys, anything but another site's web page."""

from hmac import compare_digest
from ipaddress import ip_address

from fastapi import Request
from fastapi.security import HTTPBearer

from stopwise_service.problems import Refusal
from stopwise_service.settings import Settings
from stopwise_service.store.records import digest

ANYONE = ""
BEARER = HTTPBearer(auto_error=False, description="One of the server's `STOPWISE_API_KEYS`, if it has any.")


async def owner_of(request: Request) -> str:
    """The name that the caller's jobs are stored under: a hash, so that the database holds no key."""
    settings: Settings = request.app.state.runner.settings
    if not settings.api_keys:
        _refuse_other_sites(request, settings.allowed_hosts)
        return ANYONE
    token = await BEARER(request)
    key = token.credentials.encode("latin-1") if token else b""
    if not any(compare_digest(key, known.get_secret_value().encode()) for known in settings.api_keys):
        detail = "This API key is not valid" if token else "Send an API key, as `Authorization: Bearer KEY`"
        raise Refusal(401, detail, {"WWW-Authenticate": "Bearer"})
    return digest([key])


def _refuse_other_sites(request: Request, allowed_hosts: list[str]) -> None:
    host = request.headers.get("host", "localhost").lower()
    name = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
    # Another site can point its own name at this machine (DNS rebinding), and would then be the same origin.
    if not _is_address(name) and name not in ("localhost", *map(str.lower, allowed_hosts)):
        raise Refusal(403, "With no API keys, a host name must be localhost or one of STOPWISE_ALLOWED_HOSTS")
    same_origin = request.headers.get("origin") in (None, f"http://{host}", f"https://{host}")
    if not same_origin or request.headers.get("sec-fetch-site") not in (None, "none", "same-origin"):
        raise Refusal(403, "A page from another site may not call a server that has no API keys")


def _is_address(name: str) -> bool:
    try:
        ip_address(name)
    except ValueError:
        return False
    return True
