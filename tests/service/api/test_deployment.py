"""Behind a proxy, and in Kubernetes."""

import re

import httpx

from stopwise_client import Client
from stopwise_service.settings import Settings, unknown_variables
from tests.service.samples import PUT

PREFIX = "/quant/pricing"


class Proxy(httpx.HTTPTransport):
    """Passes on only what is under the prefix, and strips it."""

    def handle_request(self, request):
        assert request.url.path.startswith(f"{PREFIX}/")
        url = request.url.copy_with(path=request.url.path.removeprefix(PREFIX))
        return super().handle_request(
            httpx.Request(request.method, url, headers=request.headers, content=request.read())
        )


def test_every_address_that_the_server_gives_has_the_proxys_prefix(start_server):
    server = start_server(root_path=PREFIX)
    with httpx.Client(base_url=server.url, transport=Proxy()) as http:
        for route, body in [("jobs", PUT), ("batches", [PUT])]:
            assert http.get(http.post(f"{PREFIX}/v1/{route}", json=body).headers["Location"]).is_success
        assert http.get(f"{PREFIX}/openapi.json").json()["servers"] == [{"url": PREFIX}]
        for page in (http.get(f"{PREFIX}/"), http.get(f"{PREFIX}/docs")):
            addresses = re.findall(r"""(?:src="|href="|url: ')([^"'#]+)""", page.text)
            assert addresses
            assert all(http.get(page.url.join(address)).is_success for address in addresses)
        assert "unsafe-inline" in page.headers["Content-Security-Policy"]
    with Client(server.url + PREFIX, transport=Proxy()) as client:
        assert client.submit(PUT).result().converged


def test_the_variables_of_a_kubernetes_service_named_stopwise_are_no_settings(monkeypatch):
    link = "tcp://10.0.0.11:80"
    names = ["PORT", "PORT_80_TCP", "PORT_80_TCP_ADDR", "SERVICE_HOST", "SERVICE_PORT_HTTP", "DB_PORT", "PROT"]
    for name in names:
        monkeypatch.setenv(f"STOPWISE_{name}", link)
    assert (Settings().port, Settings(port=9000).port) == (8000, 9000)
    assert unknown_variables() == ["STOPWISE_PROT"]
