"""The semidefinite program as plain data, and the solvers: a program in, numbers out."""
