"""Estimators of a sparse vector from linear measurements."""
