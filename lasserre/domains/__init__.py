"""Semi-algebraic sets: their declaration, boxes, natural units and local geometry."""
