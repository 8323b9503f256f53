"""Work on the whole archive: the background worker, rebuilding and checking."""
