"""Where records and their text are kept: SQL, the inbox, LanceDB and the cache files."""
