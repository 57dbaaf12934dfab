"""Reasons not to trust a fit, or a worker."""
