"""Backward induction on one grid, and what is read off it today."""
