"""All that reads human text."""
