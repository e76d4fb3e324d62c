"""The product's own statistics on simulated traffic whose truth is known, beside the naive methods."""
