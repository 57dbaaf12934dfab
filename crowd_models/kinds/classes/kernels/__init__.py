"""The compiled loops of the models of classes: arrays in, arrays out."""
