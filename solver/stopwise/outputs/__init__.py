"""What every method reports in the same way: Greeks, exercise and the result itself."""
