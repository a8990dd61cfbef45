"""Spectral lines of a series with gaps, a trend and coloured noise."""
