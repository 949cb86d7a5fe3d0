"""Bounds the price on fresh paths, whatever the quality of the fit."""
