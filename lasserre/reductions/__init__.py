"""A problem turned into an easier one, each with its inverse on points, bounds and certificates."""
