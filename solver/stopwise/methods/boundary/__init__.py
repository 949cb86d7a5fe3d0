"""American calls and puts from their exercise boundary, with an interval from its residual. See docs/boundary.md."""
