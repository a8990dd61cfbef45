"""Approximate designs, by the hierarchy or by the sliding engine."""
