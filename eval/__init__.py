"""Experiments that join data sets and models."""

if __name__ != "electra_jax.eval":
    raise ImportError("Import this package as electra_jax.eval, so that its modules load once.")
