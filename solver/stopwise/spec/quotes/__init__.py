"""Tables of options as vendors lay them out. The SDK reads frames itself, so this needs only the standard library."""
