"""A job's way from the store through the solver and back."""
