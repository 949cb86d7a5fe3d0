"""Portfolios: many trades on one market, with their risk by factor and their profits in scenarios."""
