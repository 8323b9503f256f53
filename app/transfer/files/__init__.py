"""Adding text, Markdown, JSON and CSV files to the archive."""
