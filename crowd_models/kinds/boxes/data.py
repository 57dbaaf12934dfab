"""Answers that draw boxes on an image."""

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import squareform

from crowd_models._util.arguments import TableLike
from crowd_models.data.sheets import BOX
from crowd_models.kinds._marks.regions.building import from_table
from crowd_models.kinds._marks.regions.data import Overlaps, Regions
from crowd_models.kinds._marks.regions.geometry import iou, overlaps
from crowd_models.stats.design import components

_NEVER = 1e12  # a distance that no average brings within reach


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Boxes(Regions):
    """Who drew which boxes on which image, under the user's own ids. Immutable.

    Make one with `from_long` or ``crowd_models.read(path, answers="boxes")``.

    Attributes
    ----------
    items, workers, labels
        The ids, as pandas Indexes.
    account
        What was read and what was left out. Print it.

    Examples
    --------
    >>> cm.simulate("boxes", n_items=3, random_seed=0).data.items.tolist()
    [0, 1, 2]
    """

    kind = "boxes"
    shape = BOX
    overlaps = Overlaps(related=0.3, same=0.5, tight=0.75)
    most_marks = 5_000

    @classmethod
    def from_long(
        cls,
        frame: TableLike,
        *,
        item: Hashable | None = None,
        worker: Hashable | None = None,
        label: Hashable | None = None,
        gold: TableLike | None = None,
        gold_chosen: str | None = None,
    ) -> "Boxes":
        """Boxes from a table with one row for each.

        A row with only an item and a worker says that the worker saw the item and drew nothing.
        A worker with no row on an item did not see it.

        Parameters
        ----------
        frame
            A pandas, Polars or Arrow table, or a mapping of columns. ``left``, ``top``, ``right``
            and ``bottom`` count from the image's top left corner. If it has ``image_width`` and
            ``image_height``, the boxes are checked against those.
        item, worker, label
            Columns, by name or by position from 0. Columns with usual names need not be given.
        gold
            All the true boxes of some items, in a table like ``frame`` but without workers.
        gold_chosen
            As in `Annotations.from_long`.

        Returns
        -------
        Boxes

        Examples
        --------
        >>> edges = {"left": [10], "top": [10], "right": [50], "bottom": [40]}
        >>> cm.Boxes.from_long({"item": ["a.png"], "worker": ["ann"], "label": ["cat"]} | edges)
        Boxes: 1 answer on 1 item by 1 worker; 1 box with 1 label ('cat')
        """
        roles = {"item": item, "worker": worker, "label": label}
        return from_table(cls, frame, roles, gold, gold_chosen)

    def grouped(self) -> np.ndarray:
        """Clusters by average linkage on IoU. A worker's different boxes are never joined."""
        marks = self.marks
        first, second, _ = overlaps(marks.item, marks.place, self.overlaps.related)
        heap = components(first, second, len(marks.item))
        cluster = np.zeros(len(heap), np.int64)
        for at in pd.Series(heap).groupby(heap).indices.values():
            if len(at) > 1:
                cluster[at] = _clusters(marks.place[at], marks.worker[at], self.overlaps.related)
        return cluster * len(heap) + heap


def _clusters(place: np.ndarray, worker: np.ndarray, least: float) -> np.ndarray:
    distance = 1 - iou(place[:, None], place)
    distance[(worker[:, None] == worker) & (distance > 0)] = _NEVER
    tree = linkage(squareform(distance.clip(0), checks=False), "average")
    return fcluster(tree, 1 - least, "distance")
