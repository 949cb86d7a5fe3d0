"""Finds the value of an input that gives a price."""
