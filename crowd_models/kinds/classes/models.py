"""The models of classes, by name. Their files are in `crowd_models.models.classes`."""

from crowd_models.models import MODEL_NAMES, model_named

MODELS = {name: model_named(name) for name in MODEL_NAMES}
