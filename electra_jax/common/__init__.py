"""Errors, logging, storage, locks and HTML reports. Nothing here imports JAX."""
