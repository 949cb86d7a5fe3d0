"""Convertibles whose calls count closes or come with notice: one factor, and a line of values for each history."""
