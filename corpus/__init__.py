"""Text processing and data set construction. This package does not import JAX."""

if __name__ != "electra_jax.corpus":
    raise ImportError("Import this package as electra_jax.corpus, so that its modules load once.")
