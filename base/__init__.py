"""What every layer needs: errors, time, token counts and the SQL store."""
