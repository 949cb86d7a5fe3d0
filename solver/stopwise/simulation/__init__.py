"""Draws a model's paths: lattices, normals, drifts for importance sampling, and a walk through any steps."""
