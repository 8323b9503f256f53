"""The topics of a block's entries."""
