"""Asymptotic limits of sparse recovery, with delta = n / p and rho = s / n."""
