"""Which Gram blocks a relaxation has.

`cliques` groups the variables, and `products` gives each clique its generators. That makes one
`GramBlock` for each pair. `long_constraints` adds more, and `size` counts them. Every further
pass makes blocks smaller: `symmetry`, `quotient` and `pruning`. `passes` runs them in order.
"""
