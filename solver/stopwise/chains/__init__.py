"""Option chains: many calls and puts on one underlying, priced as columns. See docs/surfaces/chains.md."""
