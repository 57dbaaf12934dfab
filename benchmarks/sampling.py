"""Smallest ESS a second for Biased Worker: our Gibbs against plain nutpie, and Stan."""

import numpy as np
import pandas as pd
from arviz_stats.base import array_stats
from joblib import cpu_count
from scipy.stats import gmean

import crowd_models as cm
from benchmarks.common import load_votes, publish, timed
from benchmarks.peers import has_stan, plain_nutpie, stan

SETS = ("rte", "face", "web", "trec")
STAN_SETS = ("rte",)  # it is far slower on the others


def worst(draws: list[np.ndarray]) -> tuple[float, float]:
    """The smallest bulk ESS and the largest r_hat, over every parameter."""
    flat = np.concatenate([values.reshape(*values.shape[:2], -1) for values in draws], axis=2)
    series = np.ascontiguousarray(np.moveaxis(flat, 2, 0))
    return array_stats.ess(series).min(), array_stats.rhat(series).max()


def gibbs(data: cm.Annotations) -> tuple[float, list[np.ndarray]]:
    """The median of three calls of `sample`, each from call to return."""
    model = cm.biased_worker(data)
    runs = [
        timed(lambda: cm.sample(model, method="gibbs", random_seed=1, progressbar=False))
        for _ in range(3)
    ]
    seconds = np.median([seconds for seconds, _ in runs])
    return float(seconds), [array.to_numpy() for array in runs[0][1].posterior.values()]


def main() -> None:
    rows, ratios, cores = {}, [], cpu_count()
    for name in SETS:
        data = cm.Annotations.from_long(load_votes(name))
        seconds, draws = gibbs(data)
        ess, r_hat = worst(draws)
        row = {"Gibbs, s": f"{seconds:.2f}", "ESS": f"{ess:,.0f}", "`r_hat`": f"{r_hat:.3f}"}
        row["ESS/s"] = f"{ess / seconds:,.0f}"
        peers = {"plain nutpie": plain_nutpie}
        peers |= {"Stan": stan} if has_stan() and name in STAN_SETS else {}
        for peer, run in peers.items():
            peer_seconds, peer_draws = run(data, cores)
            rate = worst(peer_draws)[0] / peer_seconds
            row[f"ESS/s, {peer}"] = f"{rate:,.1f}"
            row[f"Ratio to {peer}"] = f"{ess / seconds / rate:,.0f}×"
            ratios += [ess / seconds / rate] if run is plain_nutpie else []
        rows[name] = row
        print(name, row, flush=True)
    rows["geometric mean"] = {"Ratio to plain nutpie": f"{gmean(ratios):.0f}×"}
    publish("sampling", pd.DataFrame.from_dict(rows, orient="index").rename_axis("Set"))


if __name__ == "__main__":
    main()
