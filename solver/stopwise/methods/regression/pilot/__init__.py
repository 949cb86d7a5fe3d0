"""The pilot run, before any fit: which directions matter, where the value lies, and what sampling may miss."""
