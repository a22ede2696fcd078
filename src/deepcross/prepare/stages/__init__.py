"""Fitting the stages that come after the encoder, `Crosses` and `Counts`, from the shards."""
