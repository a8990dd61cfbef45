"""Sum-of-squares identities: safe bounds from their residuals, and exact proofs."""
