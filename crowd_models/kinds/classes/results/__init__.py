"""What a fit of classes says: of labels, shares and workers, of itself, and of what to buy."""
