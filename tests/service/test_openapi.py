import json
import subprocess
import sys
from pathlib import Path

from tests.service.samples import WAIT

STORED = Path(__file__).parents[2] / "openapi" / "openapi.json"


def test_the_stored_document_is_current(server):
    assert json.loads(STORED.read_text()) == server.http.get("/openapi.json").json(), "run `make openapi`"


def test_the_examples_of_books_and_bounds_work(server):
    """Those of `/v1/price` are the files in examples/, which have their own test."""
    paths = server.http.get("/openapi.json").json()["paths"]
    for path in ("/v1/batches", "/v1/bounds"):
        for media_type, content in paths[path]["post"]["requestBody"]["content"].items():
            for example in content["examples"].values():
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
