"""A differential test: random requests from the whole language, checked by means that share nothing with the solver."""
