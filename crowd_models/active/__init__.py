"""Which votes to buy next, and when to stop."""
