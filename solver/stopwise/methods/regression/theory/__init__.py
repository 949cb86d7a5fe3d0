"""The papers' error bounds, computed for a run."""
