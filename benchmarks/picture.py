"""Draw the picture in the README."""

import crowd_models as cm
from benchmarks.common import ROOT, load_votes


def main() -> None:
    ax = cm.plots.workers(cm.aggregate(load_votes("trec"), random_seed=1))
    ax.figure.set_size_inches(7.2, 3.8)
    ax.figure.savefig(ROOT / "docs" / "images" / "workers.png", dpi=100)


if __name__ == "__main__":
    main()
