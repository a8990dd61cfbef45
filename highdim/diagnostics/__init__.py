"""Properties of one design matrix, and the error bounds that follow from them."""
