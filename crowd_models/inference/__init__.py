"""Samplers, EM, and the layout of a result in memory and on disk."""
