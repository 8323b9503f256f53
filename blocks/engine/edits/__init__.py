"""What a caller can do in a write. Each edit changes the draft, and the monitor runs after it."""
