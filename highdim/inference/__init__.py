"""Tests of the global null, and screening of the inputs of a function."""
