"""NUTS at default settings on real votes: r_hat and ESS over every parameter, and accuracy."""

import arviz as az
import pandas as pd

import crowd_models as cm
from benchmarks.common import load_truth, load_votes, publish


def main() -> None:
    rows = []
    for name in ("rte", "face", "bird"):
        for factory in (cm.honest_worker, cm.biased_worker, cm.community):
            model = factory(load_votes(name))
            idata = cm.sample(model, random_seed=1, progressbar=False)
            rows.append(
                {
                    "Set": name,
                    "Model": f"`{factory.__name__}`",
                    "`r_hat`": float(az.rhat(idata).to_dataset().max().to_dataarray().max()),
                    "ESS": f"{az.ess(idata).to_dataset().min().to_dataarray().min():,.0f}",
                    "Divergences": int(idata.sample_stats["diverging"].sum()),
                    "Accuracy": cm.evaluate(idata, load_truth(name)).accuracy,
                }
            )
    publish("convergence", pd.DataFrame(rows))


if __name__ == "__main__":
    main()
