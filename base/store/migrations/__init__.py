"""Brings an older store up to date, one format at a time. Nothing here is imported unless a store or an export is old.

A step must do in ten years what it does today, so it has its own copy of every table and shape that it uses.
It imports neither `schema.py` nor anything above `base/`.
"""
