"""Which Gram blocks a relaxation has.

`cliques` groups the variables, and `products` gives each clique its generators. That makes one
`GramBlock` for each pair. Every further pass maps blocks to smaller blocks: `symmetry`, `quotient`
and `pruning`. `passes` runs them in order, and `size` counts what is left.
"""
