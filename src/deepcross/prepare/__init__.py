"""From a raw log to shards of encoded rows, ready to train on."""
