"""What an operator uses: the size report, purge and doctor."""
