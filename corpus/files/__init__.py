"""Readers and writers for articles, tables and PyTorch weight files."""
