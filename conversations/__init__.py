"""Conversations: the log of messages, and the request that is assembled from it for each turn.

Imports run from `conversation.py` and `erasure.py` through `request/` and `providers/` to `log/`.
"""
