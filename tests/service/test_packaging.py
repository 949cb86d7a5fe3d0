import subprocess
import sys
import tomllib
import zipfile
from importlib import metadata
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.service.samples import PUT, price

CHECKOUT = Path(__file__).parents[2]


def built(folder, *arguments):
    subprocess.run([sys.executable, "-m", "build", "--no-isolation", "--outdir", folder, *arguments], check=True)
    return zipfile.ZipFile(next(folder.glob("*.whl")))


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    """By way of the source distribution, so that both are tried."""
    with built(tmp_path_factory.mktemp("whole"), CHECKOUT) as wheel:
        yield wheel


@pytest.fixture(scope="module")
def sdk_alone(tmp_path_factory):
    with built(tmp_path_factory.mktemp("sdk"), "--wheel", CHECKOUT / "client") as wheel:
        yield wheel


def test_the_wheels_share_no_file_and_the_whole_comes_first(whole, sdk_alone, tmp_path):
    assert not set(whole.namelist()) & set(sdk_alone.namelist())
    for wheel in (whole, sdk_alone):
        wheel.extractall(tmp_path)
    program = (
        f"import site, importlib.util as u; site.addsitedir({str(tmp_path)!r}); print(u.find_spec('stopwise').origin)"
    )
    found = subprocess.check_output([sys.executable, "-S", "-I", "-c", program], text=True)
    assert Path(found.strip()) == tmp_path / "stopwise" / "__init__.py"


def test_the_wheel_serves_from_outside_the_checkout(whole, tmp_path, monkeypatch, start_server):
    whole.extractall(tmp_path / "site")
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


def test_the_sdks_own_wheel_prices_with_httpx_and_pydantic_alone(sdk_alone, tmp_path, server):
    sdk_alone.extractall(site := tmp_path / "site")
    (sdk,) = metadata.distributions(path=[str(site)])
    assert {Requirement(each).name for each in sdk.requires} == {"httpx", "pydantic"}
    assert set(sdk.requires) <= set(tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]["dependencies"])

    for name in needed_by(sdk):
        installed = metadata.distribution(name)
        for top in {file.parts[0] for file in installed.files} - {"..", "__pycache__"}:
            (site / top).symlink_to(installed.locate_file(top))
    program = "import site; site.addsitedir('.'); from stopwise_client import Client; "
    program += f"r = Client('{server.url}').price({PUT}); str(r); print(r.price)"
    printed = subprocess.check_output([sys.executable, "-S", "-c", program], cwd=site, env={}, text=True)
    assert float(printed) == price(server, PUT)["price"]


def needed_by(distribution):
    requirements = map(Requirement, distribution.requires or [])
    names = {canonicalize_name(each.name) for each in requirements if not each.marker or each.marker.evaluate()}
    return names.union(*(needed_by(metadata.distribution(name)) for name in names))
