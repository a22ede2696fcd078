"""Exact metrics over a stream of batches, in a few bytes a row."""

from deepcross.metrics.amounts import AmountScoreboard
from deepcross.metrics.scoreboard import Scoreboard

__all__ = ["AmountScoreboard", "Scoreboard"]
