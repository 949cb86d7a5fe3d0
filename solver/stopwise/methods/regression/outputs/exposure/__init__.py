"""Exposure from fitted values along fresh paths."""
