"""One log density and gradient of Biased Worker, against the plain PyTensor graph."""

import timeit
from collections.abc import Callable

import numpy as np
import pandas as pd
import pymc as pm

import crowd_models as cm
from benchmarks.common import load_votes, publish
from benchmarks.peers import plain_model

SETS = "rte", "web", "trec"


def evaluation(model: pm.Model) -> Callable[[], object]:
    function = model.logp_dlogp_function(ravel_inputs=True)
    function.set_extra_values({})
    size = sum(values.size for values in model.initial_point().values())
    point = np.random.default_rng(0).normal(0, 0.5, size)
    return lambda: function(point)


def main() -> None:
    rows = {}
    for name in SETS:
        data = cm.Annotations.from_long(load_votes(name))
        calls = evaluation(plain_model(data)), evaluation(cm.biased_worker(data))
        rounds = [[timeit.timeit(call, number=20) / 20 for call in calls] for _ in range(30)]
        plain, ours = 1e6 * np.min(rounds, axis=0)
        rows[name] = {
            "Plain graph, µs": f"{plain:,.0f}",
            "Ours, µs": f"{ours:,.0f}",
            "Ratio": f"{plain / ours:.1f}×",
        }
    publish("gradient", pd.DataFrame(rows).T.rename_axis("Set"))


if __name__ == "__main__":
    main()
