"""From an item's votes to its class probabilities: the posterior, or the calibrated forecast."""
