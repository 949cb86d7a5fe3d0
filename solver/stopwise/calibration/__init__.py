"""Finds a model's parameters from market quotes."""
