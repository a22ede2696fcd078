"""Finding the keys of event tables, and the features that pay."""
