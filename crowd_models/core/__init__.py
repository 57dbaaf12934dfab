"""What a kind of answer is, and what a fit is."""
