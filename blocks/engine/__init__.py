"""Reads blocks from the store, and runs each write as one transaction."""
