"""American calls and puts from their exercise boundary, bounded by its residual. See docs/validation/boundary.md."""
