"""The archive: passages, embedders, LanceDB and ranking."""
