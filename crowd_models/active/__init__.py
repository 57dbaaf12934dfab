"""Which votes to buy next, when to stop, and how a fit takes in the next batch."""
