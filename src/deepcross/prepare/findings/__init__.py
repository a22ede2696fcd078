"""What a sample of the raw rows shows. `examine.py` asks each of the other files in turn."""
