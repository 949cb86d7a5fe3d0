"""Approximation spaces, one file each, behind the protocols of `Space` and `Basis`."""
