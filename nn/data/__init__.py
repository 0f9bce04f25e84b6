"""Text tables as features and labels, and their scaling."""
