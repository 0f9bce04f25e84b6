"""Hand-derived gradients against the closed form, and the mistakes that explain a difference."""
