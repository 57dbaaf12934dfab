"""Statistics that every kind of answer uses: arrays in, and arrays or tables out."""
