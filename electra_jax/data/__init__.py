"""Tokenizers, the token cache, masking and packing: host code that builds batches."""
