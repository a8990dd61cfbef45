"""Exact designs beside pyoptex, and approximate ones beside CVXPY on a grid."""
