"""Polynomial optimisation beside CSDP, Drake and SCS."""
