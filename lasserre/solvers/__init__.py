"""A program in, numbers out."""
