"""The forecast: how an item's votes become class probabilities."""
