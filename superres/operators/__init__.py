"""What is observed of a measure, and the fast pieces that the estimators need of it."""
