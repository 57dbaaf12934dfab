"""Models of votes for one class each. A file here is a model, under the file's name."""
