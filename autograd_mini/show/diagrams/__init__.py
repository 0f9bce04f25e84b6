"""A graph as a picture: `layout` places the boxes, and `drawing` writes them as DOT."""
