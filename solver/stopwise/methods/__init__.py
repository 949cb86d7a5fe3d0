"""The ways to price a problem."""
