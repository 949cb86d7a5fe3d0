"""The regression for a contract with an inventory: a fitted value, and a martingale, for each level of the stock."""
