"""Moving text in and out: backups, Letta's agents, and the files that people already have."""
