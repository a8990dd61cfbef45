"""Proven bounds on the maximum of a sensitivity function."""
