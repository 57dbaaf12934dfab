from .fit import read_fit as read_fit
from .running import METHODS as METHODS
from .running import prepare_run as prepare_run
