"""Models in which each vote names one class. Each file is one model, named after the file."""
