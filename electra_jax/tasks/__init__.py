"""Pretraining and finetuning: the objectives and batches that the training loop runs."""
