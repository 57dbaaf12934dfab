"""Tables of labels, workers and class shares."""
