"""Spikes without tuning: how many, where, how heavy, and how well known."""
