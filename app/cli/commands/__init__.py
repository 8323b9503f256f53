"""Each module adds its commands to `main`, and imports the library only when one runs."""
