"""Embedded memory for LLM agents."""
