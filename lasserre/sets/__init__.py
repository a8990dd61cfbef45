"""Semi-algebraic sets: their declaration, boxes, natural units, local geometry and members."""
