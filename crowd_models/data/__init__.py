"""Votes, from frames and files, as integer codes that remember the user's own ids."""
