"""Finding input files and reading their bytes: disks, stores, pipes and lakehouse tables."""
