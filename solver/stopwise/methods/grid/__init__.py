"""Finite differences on successively finer grids, for any script on a few factors."""
