"""The contract language: a subset of Python's expressions, parsed into our own tree and never executed."""
