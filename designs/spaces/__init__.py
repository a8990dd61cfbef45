"""Where runs may go: declared factors, their geometry, and the uniform measure."""
