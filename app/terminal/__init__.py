"""Draws reports, hits and changes with rich."""
