"""The SQL store: its tables, its owners, its migrations and its two kinds of database."""
