"""Exact designs: rounding, classical starts, exchange and continuous moves."""
