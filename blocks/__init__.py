"""Core memory: definitions, edits, rendering, the monitor and context assembly."""
