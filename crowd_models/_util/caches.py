"""Running where compiled code cannot be kept, as in a container with a read-only home folder."""

import atexit
import os
import re
import shlex
import shutil
import sys
import tempfile
from functools import cache
from pathlib import Path

from crowd_models._util.errors import warn

_STAND_IN = "crowd-models-cache-"


def give_pytensor_a_folder() -> None:
    """PyTensor cannot be imported without a cache folder. Lend it one if its own is unwritable."""
    flags = os.environ.get("PYTENSOR_FLAGS", "")
    settings = os.environ.get("PYTENSORRC", os.path.expanduser("~/.pytensorrc"))  # noqa: PTH111
    if "pytensor" in sys.modules or os.path.exists(settings):  # noqa: PTH110, as Path's can raise
        return
    chosen = re.findall(r"base_compiledir=([^,]+)", flags) or ["~/.pytensor"]
    if not _is_writable(chosen[-1].strip("'\"")):
        folder = tempfile.mkdtemp(prefix=_STAND_IN)
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
        # PyTensor splits its flags as a shell would, so a bare backslash or space would be lost.
        setting = f"base_compiledir={shlex.quote(folder)}"
        os.environ["PYTENSOR_FLAGS"] = f"{flags},{setting}".lstrip(",")


def pytensor_has_no_cache() -> bool:
    return _STAND_IN in os.environ.get("PYTENSOR_FLAGS", "")


@cache
def warn_of_no_cache() -> None:
    warn(
        "There is no writable cache folder, so every run compiles its code again. To keep that "
        "code, set NUMBA_CACHE_DIR=FOLDER and PYTENSOR_FLAGS=base_compiledir=FOLDER."
    )


def _is_writable(name: str) -> bool:
    try:
        folder = Path(name).expanduser()
        folder.mkdir(parents=True, exist_ok=True)
    except (OSError, RuntimeError):  # the latter if there is no home folder
        return False
    return os.access(folder, os.W_OK)
