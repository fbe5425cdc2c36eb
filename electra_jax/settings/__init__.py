"""Frozen dataclasses whose fields are also the command-line flags. Nothing here imports JAX."""
