"""Exact metrics over a stream of batches, in a few bytes a row."""

from deepcross.metrics.amounts import AmountScoreboard, PairedAmountScoreboard
from deepcross.metrics.scoreboard import PairedScoreboard, Scoreboard

__all__ = ["AmountScoreboard", "PairedAmountScoreboard", "PairedScoreboard", "Scoreboard"]
