"""What makes a Tensor feel like an ndarray, and keeps it safe. None of it is calculus."""
