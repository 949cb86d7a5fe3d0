"""A cached kernel is used if, and only if, all that went into it is unchanged."""

import importlib
import os
import platform
import subprocess
import sys
import tempfile

import numpy as np
import pytest

from stopwise import compiling
from stopwise.kernels import fingerprint, kernel, store
from stopwise.kernels.processors import runnable

FILES = {
    "columns": """
from typing import NamedTuple
import numpy as np
from stopwise.kernels import inlined, kernel

LOW, HIGH = range(2)
SCALE = 1.0
WEIGHTS = np.array([1.0, 1.0])

class Pair(NamedTuple):
    first: float
    second: float

@inlined
def shifted(x, by=0.0):
    return x + by

@kernel
def weighted(x):
    return x * WEIGHTS[1]
""",
    "reader": """
import columns
from columns import LOW, shifted, weighted
from stopwise.kernels import kernel

@kernel
def read(row, pair):
    "The docstring."
    return weighted(shifted(row[LOW])) * columns.SCALE + pair.first
""",
}
RUN = "import numpy as np, columns, reader; print(reader.read(np.array([3.0, 5.0]), columns.Pair(0.0, 100.0)))"


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))


def written(folder, old="", new=""):
    folder.mkdir()
    assert any(old in text for text in FILES.values())
    for name, text in FILES.items():
        (folder / f"{name}.py").write_text(text.replace(old, new))
    return folder


@pytest.fixture
def run(tmp_path_factory, monkeypatch):
    """Imports a fresh copy of the files, with one edit. Gives the kernel's value, and whether anything compiled."""

    def run(*edit):
        with monkeypatch.context() as patch:
            patch.syspath_prepend(written(tmp_path_factory.mktemp("copy") / "source", *edit))
            columns, reader = map(importlib.import_module, FILES)
            before = compiling.seconds()
            value = reader.read(np.array([3.0, 5.0]), columns.Pair(0.0, 100.0))
        for name in FILES:
            del sys.modules[name]
        return value, compiling.seconds() > before

    return run


@pytest.mark.parametrize(
    ("old", "new", "value"),
    [
        ("LOW, HIGH =", "HIGH, LOW =", 5),
        ("SCALE = 1.0", "SCALE = 2.0", 6),
        ("[1.0, 1.0]", "[1.0, 3.0]", 9),
        ("x + by", "x + by + 1", 4),
        ("by=0.0", "by=4.0", 7),
        ("x * WEIGHTS[1]", "x - WEIGHTS[1]", 2),
        ("first: float\n    second: float", "second: float\n    first: float", 103),
    ],
)
def test_an_edit_to_another_file_reaches_the_kernel(run, old, new, value):
    assert run() == (3, True)
    assert run(old, new) == (value, True)


@pytest.mark.parametrize("edit", [(), ("The docstring.", "Other words."), ("SCALE = 1.0", "# why\n\nSCALE = X = 1.0")])
def test_a_copy_elsewhere_with_the_same_code_compiles_nothing(run, edit):
    run()
    assert run(*edit) == (3, False)


def test_the_options_and_the_lanes_are_in_the_fingerprint(monkeypatch):
    def of(**options):
        double = kernel(lambda x: 2 * x)
        double.targetoptions = double.targetoptions | options
        return fingerprint.fingerprint(double)

    assert of() == of() != of(fastmath=True)
    assert any(b"class Lanes" in each for each in fingerprint._TOOLS if isinstance(each, bytes))


def test_a_damaged_entry_is_compiled_again(run):
    run()
    for entry in store.folders()[0].glob("read-*"):
        entry.write_bytes(entry.read_bytes()[:-9])
    assert [run(), run()] == [(3, True), (3, False)]


def test_with_no_folder_to_write_kernels_go_among_the_temporary_files_or_stay_in_memory(run, tmp_path, monkeypatch):
    (tmp_path / "cache").write_text("a file, so that not even root can make the folder")
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "cache"))
    assert [run(), run()] == [(3, True), (3, True)]
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    assert [run(), run()] == [(3, True), (3, False)]


def test_a_temporary_folder_of_another_user_is_not_trusted(tmp_path, monkeypatch):
    (tmp_path / "cache").touch()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(os, "getuid", lambda: tmp_path.stat().st_uid + 1)
    assert store.folders() == [tmp_path / "cache" / "stopwise-kernels"]


def test_code_for_a_family_of_processors_serves_its_members_alone(run, tmp_path):
    generic = os.environ | {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""}
    subprocess.run([sys.executable, "-c", RUN], cwd=written(tmp_path / "source"), env=generic, check=True)
    assert run() == (3, False)
    haswell = "+avx,+avx2,+bmi,+bmi2,+f16c,+fma,+lzcnt,+movbe,+xsave,-avx512f"
    assert [name for _, name, _ in runnable("x86_64", "haswell", haswell)] == ["haswell", "x86-64-v3", "generic"]
    assert [name for _, name, _ in runnable("x86_64", "nehalem", "+sse4.2,-avx")] == ["nehalem", "generic"]


def test_entries_that_are_long_unused_are_removed(run):
    run()
    run("SCALE = 1.0", "SCALE = 3.0")
    for entry in store.folders()[0].iterdir():
        os.utime(entry, (0, 0))
    store._remove_unused.cache_clear()
    run()
    run("SCALE = 1.0", "SCALE = 2.0")
    assert [run(), run("SCALE = 1.0", "SCALE = 3.0")] == [(3, False), (9, True)]


def test_processes_that_start_together_compile_a_kernel_once(tmp_path):
    announce = "from stopwise.kernels import store; save = store.write; "
    announce += "store.write = lambda name, code: (print(name.partition('-')[0]), save(name, code)); "
    command, source = [sys.executable, "-c", announce + RUN], written(tmp_path / "source")
    processes = [subprocess.Popen(command, cwd=source, stdout=subprocess.PIPE, text=True) for _ in range(2)]
    printed = " ".join(process.communicate()[0] for process in processes)
    assert sorted(printed.split()) == ["3.0", "3.0", "read"]


FINGERPRINTS = """
import importlib, pkgutil, stopwise
from stopwise.kernels.dispatcher import Kernel, fingerprint
for module in pkgutil.walk_packages(stopwise.__path__, "stopwise."):
    for name, each in vars(importlib.import_module(module.name)).items():
        if isinstance(each, Kernel):
            print(name, fingerprint(each))
"""


@pytest.mark.skipif(platform.machine() != "x86_64", reason="it names this platform's processors")
def test_no_kernels_tables_depend_on_the_processor_that_computes_them():
    """Or an image would compile that kernel again on another. The last bit of `np.exp` does, for one."""
    older = {"OPENBLAS_CORETYPE": "Nehalem", "NPY_DISABLE_CPU_FEATURES": "X86_V3 X86_V4 AVX512_ICL AVX512_SPR"}
    command = [sys.executable, "-c", FINGERPRINTS]
    here, there = (subprocess.check_output(command, env=os.environ | each).splitlines() for each in ({}, older))
    assert here == there != []
