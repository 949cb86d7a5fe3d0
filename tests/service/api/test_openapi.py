import json
import subprocess
import sys
from pathlib import Path

import pytest

from stopwise import spec
from tests.service.samples import PUT, WAIT, price

STORED = Path(__file__).parents[3] / "openapi" / "openapi.json"
GENERATOR = Path(sys.prefix, "generator", "bin", "openapi-python-client")


def test_the_stored_document_is_current(server):
    assert json.loads(STORED.read_text()) == server.http.get("/openapi.json").json(), "run `make openapi`"


def test_no_type_of_a_request_is_hidden_by_an_answer_of_the_same_name():
    published = json.loads(STORED.read_text())["components"]["schemas"]
    for kind in (spec.Request, spec.ChainRequest, spec.CalibrationRequest):
        for name, own in kind.model_json_schema()["$defs"].items():
            assert set(published[name].get("properties", ())) == set(own.get("properties", ())), name


def test_the_examples_of_books_and_bounds_work(server):
    """Those of `/v1/price` are the files in examples/, which have their own test."""
    paths = server.http.get("/openapi.json").json()["paths"]
    for path in ("/v1/batches", "/v1/bounds"):
        for media_type, content in paths[path]["post"]["requestBody"]["content"].items():
            for example in () if "spreadsheetml" in media_type else content["examples"].values():
                body = example["value"] if media_type == "text/csv" else json.dumps(example["value"])
                answer = server.http.post(path, content=body, headers=WAIT | {"Content-Type": media_type})
                assert answer.status_code == 200, answer.text
                assert all(item["status"] == "succeeded" for item in answer.json().get("items", []))


def test_schemathesis_finds_no_500_and_no_mismatch(start_server, tmp_path):
    server = start_server(max_seconds=0.3, max_batch_rows=5, max_memory="500MB")
    checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
    command = [
        Path(sys.executable).with_name("schemathesis"),
        "run",
        f"{server.url}/openapi.json",
        f"--checks={checks}",
    ]
    command += ["--phases=fuzzing", "--max-examples=15", "--seed=0", "--suppress-health-check=all", "--no-color"]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=300)
    assert run.returncode == 0, run.stdout


def test_only_required_fields_have_defaults_since_generators_would_require_the_others():
    for schema in json.loads(STORED.read_text())["components"]["schemas"].values():
        defaults = {name for name, field in schema.get("properties", {}).items() if "default" in field}
        assert defaults <= set(schema.get("required", []))


@pytest.mark.skipif(not GENERATOR.exists(), reason="openapi-python-client is not installed; `make test` does that")
def test_a_generated_client_prices(server, tmp_path):
    (tmp_path / "config.json").write_text('{"post_hooks": []}')
    command = [
        GENERATOR,
        "generate",
        "--path",
        STORED,
        "--meta=none",
        "--output-path=generated",
        "--config=config.json",
    ]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    warnings = [line for line in (run.stdout + run.stderr).splitlines() if line.startswith(("WARNING", "Unable"))]
    assert warnings == ["WARNING parsing POST /v1/batches within batches."] * 2  # it cannot send CSV or a workbook
    program = f"""
from generated import Client
from generated.api.jobs import price
from generated.models import Request
client = Client("{server.url}", httpx_args={{"trust_env": False}})
print(price.sync(client=client, body=Request.from_dict({PUT}), prefer="wait=60").price)
"""
    printed = subprocess.check_output([GENERATOR.with_name("python"), "-c", program], cwd=tmp_path, text=True)
    assert float(printed) == price(server, PUT)["price"]
