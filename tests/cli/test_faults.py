"""Full disks, locked files, read-only caches and Ctrl-C."""

import errno
import os
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd
import pytest
from filelock import FileLock

import crowd_models as cm
from crowd_models._util.writing import writing
from crowd_models.cli import main
from tests.reference import FIVE_VOTES

pytestmark = pytest.mark.slow

EM = ["--model", "honest_worker", "--method", "em"]
posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX limits and signals")


@pytest.fixture
def study(tmp_path, monkeypatch):
    """The working folder, with votes.csv, and an earlier run's files in out/."""
    cm.Annotations.from_wide(FIVE_VOTES).to_frame().to_csv(tmp_path / "votes.csv", index=False)
    (tmp_path / "out").mkdir()
    for name in "labels.csv", "workers.csv", "fit.nc":
        (tmp_path / "out" / name).write_text("earlier")
    monkeypatch.chdir(tmp_path)
    return tmp_path


def files(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


@posix
def test_a_full_disk_gives_one_message_and_changes_nothing(study):
    assert main(["fit", "votes.csv", "--out", "warm", *EM]) == 0  # so the cache needs no room
    program = (
        "import resource, sys; from crowd_models.cli import main;"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, 10_000)); sys.exit(main())"
    )
    command = [sys.executable, "-B", "-c", program, "fit", "votes.csv", "--out", "out", *EM]
    before, done = files(study / "out"), subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (2, "crowd-models: error: out: File too large.\n")
    assert files(study / "out") == before and len(list((study / "out").iterdir())) == 3


@pytest.mark.parametrize("locked", ["labels.csv", "workers.csv"])
@pytest.mark.parametrize("has_links", [True, False])
def test_a_locked_file_mixes_no_runs_and_loses_no_fit(
    study, monkeypatch, capsys, locked, has_links
):
    def refuse(*paths):
        raise PermissionError(errno.EACCES, "Permission denied")

    def replace(source, target, unlocked=Path.replace):
        return refuse() if Path("out", locked) in (source, target) else unlocked(source, target)

    monkeypatch.setattr(Path, "replace", replace)
    if not has_links:
        monkeypatch.setattr(Path, "hardlink_to", refuse)
    before = files(study / "out")
    assert main(["fit", "votes.csv", "--out", "out", *EM]) == 2
    assert files(study / "out") == before
    [kept] = (path for path in Path("out").iterdir() if path.is_dir())
    assert len(files(kept)) == 4 and len(cm.labels(cm.load(kept / "fit.nc"))) == 5
    error = capsys.readouterr().err
    assert f"Cannot replace {Path('out', locked)}" in error and f"are in {kept}." in error


@posix
def test_without_a_writable_cache_it_compiles_anyway_and_warns_once(study):
    """A file where each cache folder should be stops even root."""
    package = shutil.copytree(
        Path(cm.__file__).parent, "crowd_models", ignore=shutil.ignore_patterns("__pycache__")
    )
    for init in Path(package).rglob("__init__.py"):
        init.with_name("__pycache__").touch()
    environment = {"PATH": os.environ["PATH"], "HOME": str(study / "votes.csv")}
    command = [sys.executable, "-m", "crowd_models", "fit", "votes.csv", "--out", "out", *EM]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stderr.count("Warning: There is no writable cache folder") == 1


@posix
@pytest.mark.parametrize(
    "arguments",
    [
        ["-m", "crowd_models", "fit", "votes.csv", "--out", "out"],
        ["-m", "crowd_models", "fit", "votes.csv", "--out", "out", "--method", "em"],
        ["-c", "import crowd_models as cm; cm.aggregate(cm.read('votes.csv'), progressbar=True)"],
    ],
    ids=["in threads", "in the main thread", "in a script"],
)
@pytest.mark.usefixtures("hears_ctrl_c")
def test_ctrl_c_during_the_first_compile_exits_within_seconds(study, arguments):
    before, environment = files(study / "out"), os.environ | {"NUMBA_CACHE_DIR": "empty"}
    command = [sys.executable, *arguments]
    with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert any("compiling" in line for line in process.stderr)
            time.sleep(2)
            process.send_signal(signal.SIGINT)
            assert process.wait(timeout=5) in (130, -signal.SIGINT)
        finally:
            process.kill()
        assert arguments[0] == "-c" or process.stderr.read().count("Interrupted.") == 1
    assert files(study / "out") == before


def test_two_runs_that_continue_one_fit_keep_both_batches(study):
    votes = pd.read_csv("votes.csv")
    for n in 1, 2:
        votes.assign(item=votes["item"] + 100 * n).to_csv(f"{n}.csv", index=False)
    assert main(["fit", "votes.csv", "--out", "out", *EM]) == 0
    command = [sys.executable, "-m", "crowd_models", "fit", "--continue", "out", "--out", "out"]
    with FileLock("out/.lock"):  # so that both have started before either can go on
        runs = [
            subprocess.Popen([*command, name], stderr=subprocess.PIPE, text=True)
            for name in ("1.csv", "2.csv")
        ]
        waited = [any("Waiting for another run" in line for line in run.stderr) for run in runs]
    for run in runs:
        run.communicate(timeout=300)
    assert all(waited) and [run.returncode for run in runs] == [0, 0]
    assert len(pd.read_csv("out/labels.csv")) == 15


@pytest.mark.parametrize(
    "arguments",
    [
        "b.csv --continue all --out all",
        "b.csv --continue all/pet --out all/pet",
        "b.csv --questions all --out all",
        "b.csv --label pet --out all/pet",
    ],
)
def test_runs_on_a_study_and_on_one_of_its_questions_take_turns(study, capsys, arguments):
    votes = pd.read_csv("votes.csv").rename(columns={"label": "pet"})
    votes.assign(mood=votes["pet"]).to_csv("a.csv", index=False)
    votes.assign(mood=votes["pet"], item=votes["item"] + 100).to_csv("b.csv", index=False)
    assert main(["fit", "a.csv", "--questions", "all", "--out", "all", *EM]) == 0
    before = files(study / "all" / "pet")
    with ThreadPoolExecutor() as threads:
        with FileLock("all/.lock"):
            run = threads.submit(main, ["fit", *arguments.split()])
            printed = ""
            while "Waiting for another run" not in printed and not run.done():
                time.sleep(0.05)
                printed += capsys.readouterr().err
            assert files(study / "all" / "pet") == before
        assert run.result() == 0
    assert files(study / "all" / "pet") != before


@pytest.mark.parametrize("out", ["out", "new"])
def test_the_next_run_removes_the_drafts_of_a_killed_one_and_no_others(study, out):
    program = (
        "import os, pathlib; from crowd_models._util.writing import writing\n"
        f"with writing(pathlib.Path({out!r})) as drafts: (drafts / 'half').touch(); os._exit(1)"
    )
    subprocess.run([sys.executable, "-c", program], check=False)
    assert list(study.rglob("half"))
    (own := study / ".writing-projects").mkdir()
    assert main(["fit", "votes.csv", "--out", out, *EM]) == 0
    assert list(study.rglob(".writing-*")) == [own]

    with writing(study / out) as in_use:
        (in_use / "whole").touch()
        assert main(["fit", "votes.csv", "--out", out, *EM]) == 0
    assert (study / out / "whole").exists()
