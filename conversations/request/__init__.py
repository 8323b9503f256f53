"""Assembles one request from the log, the blocks and the archive, within the context window."""
