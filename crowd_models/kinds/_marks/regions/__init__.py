"""Marks that are ranges along one axis or two: spans of a text, and boxes in an image."""
