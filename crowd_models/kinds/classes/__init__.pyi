from .findings import FINDINGS as FINDINGS
from .fitting import read_fit as read_fit
from .models import MODELS as MODELS
from .running import METHODS as METHODS
from .running import prepare_run as prepare_run
from .simulation import DEFAULT_CLASSES as DEFAULT_CLASSES
from .simulation import simulate as simulate
