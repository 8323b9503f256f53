"""Reading Letta's agent files and memory folders."""
