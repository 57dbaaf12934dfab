"""From a fit to probabilities that allow for the mistakes that workers share."""
