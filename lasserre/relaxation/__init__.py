"""A problem and the structure of each of its measures, put together into a semidefinite program."""
