"""What a fit says about labels, workers and itself."""
