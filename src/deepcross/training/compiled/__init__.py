"""The default network's step in a few long calls that release the GIL, so that threads share it."""
