"""The extra results that a request's `outputs` can ask for."""
