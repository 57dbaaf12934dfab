"""One folder for each kind of answer. `crowd_models.core.kind` says what a folder provides."""
