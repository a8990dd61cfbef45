"""The semidefinite program as plain data, and how it is built."""
