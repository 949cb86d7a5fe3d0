"""Kernels are compiled for the processor at hand. An image also holds them for the families that it may meet."""

_V3 = {"+avx", "+avx2", "+bmi", "+bmi2", "+f16c", "+fma", "+lzcnt", "+movbe", "+xsave"}
_V4 = _V3 | {"+avx512f", "+avx512bw", "+avx512cd", "+avx512dq", "+avx512vl"}
FAMILIES = {"x86-64-v4": _V4, "x86-64-v3": _V3, "generic": set[str]()}
"""LLVM's names, fastest first, with the features that the x86-64 ABI asks of each. `generic` is on every platform."""


def runnable(platform: str, name: str, features: str) -> list[tuple[str, str, str]]:
    """The processors whose code this one can run, best first. Each is given as Numba describes it.

    One that lists no features is itself a family, which is being compiled for and takes no other's code.
    """
    families = [family for family, needed in FAMILIES.items() if features and needed <= set(features.split(","))]
    return [(platform, name, features), *((platform, family, "") for family in families)]
