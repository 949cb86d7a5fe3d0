"""`imply`: forwards and a local volatility, fitted to a chain's bids and asks. See docs/surfaces/fitting.md."""
