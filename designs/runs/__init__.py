"""Exact designs: rounding, exchange and continuous moves."""
