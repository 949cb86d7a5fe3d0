"""Numerical methods that know nothing of pricing."""
