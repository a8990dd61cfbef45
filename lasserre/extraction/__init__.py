"""From moments to atoms: ranks, flat extensions, joint eigenvalues, and fits of atomic measures."""
