"""Ranking passages against a query."""
