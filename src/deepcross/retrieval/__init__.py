"""Recommending from positive events alone: retrieve from the whole catalogue, then rank."""
