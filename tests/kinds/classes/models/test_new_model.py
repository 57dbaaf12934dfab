"""A new model is one file in kinds/classes/models, and one line in __init__.pyi."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import crowd_models as cm

USE = """
import crowd_models as cm
from crowd_models.cli import main
data = cm.simulate("wise_worker", n_items=20, random_seed=1).data
data.to_frame().to_csv("votes.csv", index=False)
assert main(["fit", "votes.csv", "--model", "wise_worker", "--method", "em", "--out", "."]) == 0
fit = cm.update(cm.load("fit.nc"), data)
assert fit.attrs["model"] == "wise_worker" and "capacity" in cm.workers(fit)
assert cm.fit_em(cm.wise_worker(data)).posterior.equals(fit.posterior)
"""


@pytest.mark.slow
def test_a_new_model_is_one_file_and_one_line(tmp_path):
    package = shutil.copytree(Path(cm.__file__).parent, tmp_path / "crowd_models")
    source = (package / "kinds/classes/models/honest_worker.py").read_text("utf-8")
    new = source.replace("honest_worker", "wise_worker")
    (package / "kinds/classes/models/wise_worker.py").write_text(new, "utf-8")
    with (package / "__init__.pyi").open("a") as stub:
        stub.write("from .kinds.classes.models.wise_worker import wise_worker\n")
    subprocess.run([sys.executable, "-c", USE], cwd=tmp_path, check=True)
