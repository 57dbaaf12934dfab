"""One folder for each kind of answer. `crowd_models.data.kind` says what a folder provides."""
