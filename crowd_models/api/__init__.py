"""The public functions that take any kind of answer: a docstring and a dispatch each."""
