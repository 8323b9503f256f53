"""Importing Letta's agent files and memory folders."""
