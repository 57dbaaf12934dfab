"""``agreement`` and ``plan``."""

import pandas as pd

import crowd_models as cm
from crowd_models.cli import main


def test_the_figures_are_those_of_the_library(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    data = cm.simulate("honest_worker", n_items=60, n_workers=4, random_seed=1).data
    data.to_frame().to_csv("votes.csv", index=False)
    found = cm.agreement(data)
    assert main(["fit", "votes.csv", "--method", "em", "--out", "out"]) == 0
    assert f"alpha, is {found.alpha:.2f} " in capsys.readouterr().out
    for source in "votes.csv", "out":
        assert main(["agreement", source, "--cohen", "cohen.csv"]) == 0
        assert str(found) in capsys.readouterr().out
        assert (
            abs(pd.read_csv("cohen.csv", index_col=0) - found.cohen.to_numpy()).max(axis=None)
            < 1e-12
        )

    assert main(["plan", "out", "--out", "plan.csv"]) == 0
    curve = cm.plan(cm.load("out/fit.nc"))
    pd.testing.assert_frame_equal(pd.read_csv("plan.csv", index_col="votes"), curve)
    assert f"{curve.loc[3, 'accuracy']:.1%}" in capsys.readouterr().out
