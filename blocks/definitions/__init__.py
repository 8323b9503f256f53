"""The YAML that defines an agent's blocks."""
