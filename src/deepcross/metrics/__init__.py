"""Exact click metrics over a stream of batches, in a few bytes a row."""

from deepcross.metrics.scoreboard import PairedScoreboard, Scoreboard

__all__ = ["PairedScoreboard", "Scoreboard"]
