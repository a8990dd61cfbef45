"""From moments to atoms: rank, flatness, joint eigenvalues, and Newton's polish."""
