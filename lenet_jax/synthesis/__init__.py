"""Synthetic handwriting, for training the shipped networks and for tests. No JAX is imported."""
