"""Blocks and drafts as plain values. Nothing here touches a store."""
