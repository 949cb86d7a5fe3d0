"""Draws paths, and the children that estimate one-step expectations along them."""
