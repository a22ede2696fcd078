"""Where files lie, and how their bytes are had: disks, stores, pipes and lakehouse tables."""
