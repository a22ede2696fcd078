"""One `Reader` for each format of file, and for each kind of data in memory."""
