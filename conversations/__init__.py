"""Conversations: the log of messages, and the request that is assembled from it for each turn."""
