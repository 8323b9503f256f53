"""Reads and writes messages in the form of each model provider's API."""
