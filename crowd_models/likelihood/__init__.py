"""The marginal likelihood as a PyTensor Op, and the call that attaches votes to a model."""
