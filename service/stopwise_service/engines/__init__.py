"""Where the solver's tasks run: a local pool or a Dask cluster, shared fairly between jobs."""
