"""Formulas for European calls and puts: Black's, and Lewis's integral under Heston's model."""
