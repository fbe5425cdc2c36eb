"""Finetuning and prediction: each `Task` works with each `Finetuner`."""
