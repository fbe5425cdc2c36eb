"""Pretraining of ELECTRA and of ULMFiT's language model."""
