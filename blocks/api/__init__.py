"""What callers use: blocks, entries, the archive, the working set and task state."""
