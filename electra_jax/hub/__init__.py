"""Import and export of Hugging Face and fastai model directories."""
