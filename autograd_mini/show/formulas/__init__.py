"""A graph as formulas: `rules` derives them, and `printing` writes them down."""
