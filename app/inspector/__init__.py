"""The inspector: one self-contained page that shows a memory."""
