import subprocess
import sys
import tomllib
import zipfile
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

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
    prices = {name for name, example in server.http.get("/examples.json").json().items() if "contract" in example}
    assert prices == {file.stem for file in CHECKOUT.glob("examples/*.json")}


def test_the_sdks_own_wheel_prices_with_httpx_and_pydantic_alone(tmp_path, server):
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, CHECKOUT / "client"]
    subprocess.run(build, check=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(site := tmp_path / "site")
    (sdk,) = metadata.distributions(path=[str(site)])
    assert {Requirement(each).name for each in sdk.requires} == {"httpx", "pydantic"}
    assert set(sdk.requires) <= set(tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]["dependencies"])

    for name in needed_by(sdk):
        installed = metadata.distribution(name)
        for top in {file.parts[0] for file in installed.files} - {"..", "__pycache__"}:
            (site / top).symlink_to(installed.locate_file(top))
    program = f"from stopwise_client import Client; r = Client('{server.url}').price({PUT}); str(r); print(r.price)"
    printed = subprocess.check_output([sys.executable, "-S", "-c", program], cwd=site, env={}, text=True)
    assert float(printed) == price(server, PUT)["price"]


def needed_by(distribution):
    requirements = map(Requirement, distribution.requires or [])
    names = {canonicalize_name(each.name) for each in requirements if not each.marker or each.marker.evaluate()}
    return names.union(*(needed_by(metadata.distribution(name)) for name in names))
