"""The sheet that an expert fills in, and the table to train on."""

import numpy as np
import pandas as pd
import xarray as xr

from crowd_models._util.arguments import Seed, integer
from crowd_models._util.errors import InputError, named, warn
from crowd_models.api.choosing import check_threshold
from crowd_models.core.fit import Fit
from crowd_models.core.kind import CanReview, CanWrite, HasShares, able_to, kind_of
from crowd_models.core.layout import item_notes, read_fit, with_notes_by_id
from crowd_models.data.ids import match
from crowd_models.data.item_tables import Groups
from crowd_models.io.writing import NO_TAGS, joined_tags
from crowd_models.reporting.tables import CI_PROB

_SCARCE = 2 / 3  # of its share of the items, for a class to be scarce among the accepted ones
_FEWEST_ITEMS = 10  # of a class, for that to be more than luck


def review(
    idata: xr.DataTree,
    n: int,
    random: int = 0,
    *,
    text: Groups | None = None,
    random_seed: Seed = None,
) -> pd.DataFrame:
    """A sheet for an expert: the least sure items, and some drawn at random among them.

    The doubtful items mend the most labels. The random ones show how good all the others are. The
    sheet does not hold the fit's guess. Give it back as ``gold=``: only filled rows then count.

    Parameters
    ----------
    idata
        A fit of classes, tags or ratings.
    n
        The number of doubtful items. There are fewer if fewer lack gold.
    random
        The number of further items, drawn at random from all that lack gold.
    text
        The items' text, as a Series by item id. A fit made with ``--text`` holds it already.
    random_seed
        Makes the random items repeatable.

    Returns
    -------
    pandas.DataFrame
        ``item``; its ``text``, if known; its ``votes``, in words; how it was ``chosen``, as
        "doubtful" or at "random"; and an empty ``truth``. For tags, the expert joins them as the
        workers did, and writes "none" for an item that has none.

    Examples
    --------
    >>> sheet = cm.review(fit, 10, random=20, random_seed=0)
    >>> sheet["truth"] = sheet["item"].map(truth)
    >>> int(cm.labels(cm.update(fit, gold=sheet))["probability"].eq(1).sum())
    30
    """
    n = integer("n", n, 0)
    random = integer("random", random, 0)
    kind = able_to("review", CanReview, idata)
    fit = read_fit(with_notes_by_id(idata, text=text))
    verdicts = kind.verdicts(fit)
    rng = np.random.default_rng(random_seed)
    # The random items come first, as a sample of only the sure ones would flatter the crowd.
    drawn, rest = np.split(rng.permutation(np.flatnonzero(~verdicts["is_gold"])), [random])
    rest = np.sort(rest)
    doubtful = rest[np.argsort(verdicts["probability"].to_numpy()[rest], kind="stable")[:n]]

    # An expert who stops halfway has then done the most doubtful, and half of a random sample.
    is_random = rng.permutation(len(drawn) + len(doubtful)) < len(drawn)
    at = np.empty(len(is_random), int)
    at[is_random] = drawn
    at[~is_random] = doubtful
    return _items(fit, at).assign(
        votes=_votes_in_words(fit, at),
        chosen=np.where(is_random, "random", "doubtful"),
        truth=None,
    )


def _items(fit: Fit, at: np.ndarray) -> pd.DataFrame:
    table = pd.DataFrame({"item": fit.data.items[at]})
    if (texts := item_notes(fit).get("text")) is not None:
        table["text"] = texts.reindex(fit.data.items, fill_value="").array[at]
    return table


def _votes_in_words(fit: Fit, at: np.ndarray) -> list[str]:
    """Such as "cat (2), dog (1)", the commonest first."""
    votes = fit.data.to_frame()
    votes["row"] = match(votes["item"], fit.data.items[at])
    votes = votes[votes["row"] >= 0]
    votes["label"] = joined_tags(votes["label"]).map(_in_words)
    words: list[list[str]] = [[] for _ in at]
    for (row, label), count in votes.value_counts(["row", "label"]).items():
        words[row].append(f"{label} ({count})")
    return [", ".join(each) for each in words]


def _in_words(label: object) -> str:
    return f"{label:g}" if isinstance(label, float) else str(label) or NO_TAGS


def export(
    idata: xr.DataTree, threshold: float = 0.95, *, text: Groups | None = None
) -> pd.DataFrame:
    """The table to train on: every item, with its label and whether that can be accepted.

    A rare or hard class reaches the threshold less often than the others. A warning names any that
    is much scarcer among the gold and accepted rows than among all the items.

    Parameters
    ----------
    idata
        A fit of classes, tags or ratings. For spans, boxes and texts, use `write`.
    threshold
        The probability from which a label is accepted. For tags, it is that all are right. For
        ratings, it is that the true score is within an eighth of the scale.
    text
        As in `review`.

    Returns
    -------
    pandas.DataFrame
        ``item``; its ``text``, if known; ``label``, which for ratings is the score;
        ``probability``; and ``status``, which is "gold", "accepted" or "review".

    Examples
    --------
    >>> cm.export(fit, threshold=0.9).columns.tolist()
    ['item', 'label', 'probability', 'status']
    """
    check_threshold(threshold)
    if isinstance(own := kind_of(idata), CanWrite):
        raise InputError(f"The training file of {own.name} has a format of its own. Use write.")
    kind = able_to("export", CanReview, idata)
    fit = read_fit(with_notes_by_id(idata, text=text))
    verdicts = kind.verdicts(fit).reset_index(drop=True)
    tests = [verdicts["is_gold"], verdicts["probability"] >= threshold]
    table = _items(fit, np.arange(len(verdicts))).join(verdicts[["label", "probability"]])
    table["status"] = np.select(tests, ["gold", "accepted"], "review")
    if (classes := acceptance(fit, table)) is not None:
        _warn_of_scarce_classes(classes, len(table))
    return table


def acceptance(fit: Fit, exported: pd.DataFrame) -> pd.DataFrame | None:
    """By class or tag: the items ``labelled`` so, how many of them are gold or ``accepted``, and
    its share ``of_items`` and ``of_accepted`` ones. None for a kind without classes."""
    kind = kind_of(fit.data)
    if not isinstance(kind, HasShares):
        return None
    shares = kind.prevalence(fit, None, CI_PROB)["share"]
    is_accepted = exported["status"] != "review"

    def counts(labels: pd.Series) -> np.ndarray:
        named = labels.explode().dropna() if kind.form.cell == "set" else labels
        return named.value_counts().reindex(shares.index, fill_value=0).to_numpy()

    table = shares.to_frame("of_items")
    table["labelled"] = counts(exported["label"])
    table["accepted"] = counts(exported["label"][is_accepted])
    table["of_accepted"] = table["accepted"] / (is_accepted.sum() or np.nan)
    return table


def _warn_of_scarce_classes(classes: pd.DataFrame, n_items: int) -> None:
    is_common = classes["of_items"] * n_items >= _FEWEST_ITEMS
    kept = (classes["of_accepted"] / classes["of_items"])[is_common]
    scarce = kept[kept < _SCARCE].sort_values().index
    if len(scarce):
        worst = classes.loc[scarce[0]]
        warn(
            f"The accepted rows are short of the {named('label', scarce)}. "
            f"{'The first' if len(scarce) > 1 else 'It'} is on {worst['of_accepted']:.1%} of them, "
            f"and on about {worst['of_items']:.1%} of all items. A model trained on those rows "
            "alone would learn the wrong shares. Have more items reviewed, or train on every row."
        )
