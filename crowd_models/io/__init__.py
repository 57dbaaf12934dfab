"""Files to votes, by way of their tables (`files`) and layout (`layouts`, `platforms`); and CSV."""
