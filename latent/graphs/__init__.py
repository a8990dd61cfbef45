"""Graphs from the eigenspaces of a matrix that commutes with their adjacency matrix."""
