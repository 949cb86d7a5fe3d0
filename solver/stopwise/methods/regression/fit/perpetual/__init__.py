"""Van Roy's approximate value iteration, for contracts with no last date."""
