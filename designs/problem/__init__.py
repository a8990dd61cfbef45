"""A design problem in well-conditioned form: regressors, criteria, derivatives and proofs."""
