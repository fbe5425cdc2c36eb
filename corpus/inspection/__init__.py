"""Statistics of a pretraining corpus: size, duplicates, templates and subwords."""
