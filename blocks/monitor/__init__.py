"""Makes a draft fit, with a file for each action."""
