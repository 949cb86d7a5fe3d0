"""A grid's coordinates and nodes, for the market and for the contract's state."""
