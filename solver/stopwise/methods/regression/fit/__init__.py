"""Fits the continuation values that make an exercise rule."""
