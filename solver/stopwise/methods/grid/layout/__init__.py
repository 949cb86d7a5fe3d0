"""Lays out a deal's dates and axes, and each grid on them."""
