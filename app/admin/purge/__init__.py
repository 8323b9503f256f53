"""Purging: the one way in which text leaves a store for good. It is never offered to a model as a tool."""
