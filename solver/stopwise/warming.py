"""Compiles and loads the kernels before any request needs them, by pricing the samples."""

import gc
import os
import pickle
import platform
import sys
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from multiprocessing import get_context

import stopwise
from stopwise import compiling
from stopwise.samples import CHAINS, REQUESTS
from stopwise.simulation.quadrature import prepare_rules

_SAMPLES = [*REQUESTS, *CHAINS]
_MOST_PROCESSES = 4
"""The grid's kernels alone are a quarter of the work, so more would only wait."""


class _NotCompiled(BaseException):
    """No `Exception`, so that a solver which recovers from its own errors lets it by."""


def warm_up() -> None:
    """In this process."""
    prepare_rules()
    import_module("scipy.stats.qmc")  # for a netting set's points; it takes longer to load than a small set to value
    for name in _SAMPLES:
        _price(name)


def warm_up_if_compiled() -> bool:
    """Stops at the first kernel that would have to be compiled, and says whether it reached the end."""

    def stop(_: bool) -> None:
        raise _NotCompiled

    try:
        with compiling.reported_to(stop):
            warm_up()
    except _NotCompiled:
        return False
    return True


def compile_all(cores: int) -> None:
    """For this processor. Each process takes a run of the samples, since neighbours share kernels."""
    processes = min(cores, _MOST_PROCESSES)
    with ProcessPoolExecutor(processes, get_context("spawn"), initializer=gc.disable) as pool:
        list(pool.map(_price, _SAMPLES, chunksize=len(_SAMPLES) // (2 * processes)))


def compile_for_other_processors(cores: int) -> None:
    """For each family of this platform. This processor may be unable to run that code, so it is never called."""
    from stopwise.kernels.dispatcher import Kernel
    from stopwise.kernels.processors import FAMILIES

    warm_up()
    modules = [module for name, module in sys.modules.items() if name.startswith("stopwise.")]
    kernels = {each for module in modules for each in vars(module).values() if isinstance(each, Kernel)}
    used = pickle.dumps([(each.__module__, each.__name__, each.signatures) for each in kernels])
    families = list(FAMILIES) if platform.machine() in ("x86_64", "AMD64") else ["generic"]
    with ProcessPoolExecutor(min(cores, len(families)), get_context("spawn"), max_tasks_per_child=1) as pool:
        list(pool.map(_compile_for, families, [used] * len(families)))


def _compile_for(family: str, used: bytes) -> None:
    """Numba reads its processor when it is imported, so the kernels and their types come pickled."""
    os.environ.update(NUMBA_CPU_NAME=family, NUMBA_CPU_FEATURES="")
    for module, name, signatures in pickle.loads(used):
        for signature in signatures:
            getattr(import_module(module), name).compile(signature)


def _price(name: str) -> None:
    if name in CHAINS:
        stopwise.price_chain(CHAINS[name])
    else:
        stopwise.price(REQUESTS[name])
