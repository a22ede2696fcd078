"""The running process: its threads, its signals and its progress bar."""
