"""What the grid gives besides a price: Greeks, the policy, and the laws that follow from it."""
