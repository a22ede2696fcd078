"""All that reads older formats, as migrations on load."""
