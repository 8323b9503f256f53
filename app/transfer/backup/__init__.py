"""Exports, and restoring them."""
