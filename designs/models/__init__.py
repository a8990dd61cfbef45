"""Regression models: lists of polynomials, and models that are nonlinear in their parameters."""
