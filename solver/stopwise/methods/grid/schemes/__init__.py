"""A model's generator on the nodes, and the schemes that step values back in time."""
