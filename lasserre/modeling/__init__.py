"""What users touch: minimisation, measures and moment problems, sums of squares."""
