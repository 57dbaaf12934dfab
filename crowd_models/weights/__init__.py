"""How much each vote counts. It is read off the votes before any fit, and is 1 on a clean study."""
