"""A request compiled to one stopping problem, which every method reads."""
