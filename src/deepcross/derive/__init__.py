"""Columns that are derived from event tables. To the later layers they are ordinary columns."""
