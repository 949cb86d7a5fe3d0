"""The children that estimate one-step expectations along paths."""
