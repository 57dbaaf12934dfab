"""Scores against known classes, and comparison of models."""
