import subprocess
import sys
import zipfile
from pathlib import Path

from tests.service.samples import PUT, price

CHECKOUT = Path(__file__).parents[2]


def test_the_wheel_serves_from_outside_the_checkout(tmp_path, monkeypatch, start_server):
    # By way of the source distribution, so that both are tried.
    subprocess.run([sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, CHECKOUT], check=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"))
    where = subprocess.check_output(
        [sys.executable, "-c", "import stopwise_service as s; print(s.__file__)"], text=True
    )
    assert where.startswith(str(tmp_path))

    server = start_server()
    assert price(server, PUT)["converged"]
    assert server.http.get("/").is_success
    assert set(server.http.get("/examples.json").json()) == {file.stem for file in CHECKOUT.glob("examples/*.json")}
