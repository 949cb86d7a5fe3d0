"""`stopwise compile`."""

import os
from typing import Annotated

import typer


def compile_kernels(
    portable: Annotated[bool, typer.Option("--portable", help="Also for other processors, as an image needs.")] = False,
) -> None:
    """Compile the solver's kernels now, so that no request waits for that."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    from loky import cpu_count

    from stopwise import warming
    from stopwise.kernels import store

    if not os.access(folder := store.folders()[0], os.W_OK):
        typer.echo(f"Cannot write to {folder}. Set NUMBA_CACHE_DIR to a folder that can be written.", err=True)
        raise typer.Exit(1)
    warming.compile_all(cpu_count())
    if portable:
        warming.compile_for_other_processors(cpu_count())
    typer.echo(f"The kernels are in {folder}", err=True)
