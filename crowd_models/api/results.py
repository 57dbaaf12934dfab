"""What a fit says."""

from __future__ import annotations

from collections.abc import Hashable
from pathlib import Path
from typing import TYPE_CHECKING, cast

import pandas as pd
import xarray as xr

from crowd_models._util.arguments import File, TableLike, Truth
from crowd_models._util.errors import InputError, listed
from crowd_models._util.writing import writing_file
from crowd_models.api.fitting import as_answers
from crowd_models.core.diagnosis import Diagnosis
from crowd_models.core.kind import (
    CanPredict,
    CanWrite,
    HasCandidates,
    HasGroups,
    HasLabels,
    HasPositiveClass,
    HasScores,
    HasShares,
    News,
    able_to,
    kind_of,
)
from crowd_models.core.layout import read_fit, with_notes_by_id
from crowd_models.data.answers import Answers
from crowd_models.data.item_tables import Groups, ItemTables
from crowd_models.kinds.classes.data import Annotations
from crowd_models.kinds.classes.fitting import predict_on_dask
from crowd_models.kinds.classes.partitioned import is_dask_frame
from crowd_models.kinds.classes.posterior import as_fit
from crowd_models.kinds.classes.results.evaluation import evaluate_table
from crowd_models.reporting.page import with_title, write_page
from crowd_models.stats.agreement import Agreement, agreement_in
from crowd_models.stats.scores import Scores

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator


def labels(idata: xr.DataTree) -> pd.DataFrame:
    """Each item's most probable class, and how sure that is.

    Parameters
    ----------
    idata
        A fit.

    Returns
    -------
    pandas.DataFrame
        By item: the ``label``, its ``probability``, the ``entropy`` in bits, the number of
        ``votes``, and whether there is a ``tie``, which goes to the first class. For tags, a
        label is a tuple of the likely ones, and its probability is that all tags are decided
        rightly. For spans and boxes, there is a row for each that is kept, with its ``item``,
        edges, ``label`` and ``probability``, and how many it was ``marked_by`` and ``seen_by``.

    Examples
    --------
    >>> cm.labels(fit).columns.tolist()
    ['label', 'probability', 'entropy', 'votes', 'tie']
    """
    return able_to("labels", HasLabels, idata).labels(read_fit(idata))


def label_probabilities(idata: xr.DataTree, *, calibrated: bool = True) -> pd.DataFrame:
    """The probability of each class for each item.

    Parameters
    ----------
    idata
        A fit.
    calibrated
        Give the calibrated probabilities, if the fit has them. Otherwise, give the model's
        posterior, averaged over the draws: over evenly spaced ones if the study is large.

    Returns
    -------
    pandas.DataFrame
        Items by classes. Each row sums to 1. For tags, items by tags: the chance of being present.
        For spans and boxes, a table like that of `labels`, with the ones left out too.

    Examples
    --------
    >>> cm.label_probabilities(fit).shape
    (100, 2)
    """
    kind = able_to("label_probabilities", HasLabels, idata)
    return kind.label_probabilities(read_fit(idata), calibrated)


def candidates(data: Answers) -> Annotations:
    """Marks as votes on candidates, for any model of classes. `aggregate` fits these votes.

    Everyone who saw an item votes on each of its candidates: for a label, or for "none". There are
    also three places for each candidate where all vote "none", as a model must hear of those too.
    Texts have no such places, and `aggregate` weighs their votes without a model of classes.

    Parameters
    ----------
    data
        `Spans`, `Boxes` or `Texts`.

    Returns
    -------
    Annotations
        An item's id is a tuple: ``(item, start, end)`` for a span, ``(item, left, top, right,
        bottom)`` for a box, ``(item, position, word)`` for a word, and ``(item, "empty", number)``
        for a place that nobody marked.

    Examples
    --------
    >>> spans = cm.simulate("spans", n_items=20, random_seed=0).data
    >>> cm.candidates(spans).classes.tolist()
    ['0', '1', 'none']
    """
    answers = read_fit(data).data if isinstance(data, xr.DataTree) else data
    return cast(Annotations, able_to("candidates", HasCandidates, answers).candidates(answers))


def scores(idata: xr.DataTree, by: Groups | None = None, *, ci_prob: float = 0.9) -> pd.DataFrame:
    """Each item's score, from ratings or comparisons, with an interval.

    Without gold, a score is what workers like these would say. A rating's interval then allows for
    an error that they all share, of the size seen in other studies. Gold on items picked at random
    moves the scores to its own standard, and sets the intervals by how far the workers miss it.

    Parameters
    ----------
    idata
        A fit of `Ratings` or `Comparisons`.
    by
        For ratings: each item's group, as a Series by item id. The table is then of each group's
        mean score, for the items at hand. For comparisons: each prompt's category, for scores by
        category and item. Or "worker", for each judge's own ``score`` and ``favour`` by item.
    ci_prob
        The probability that the interval should hold.

    Returns
    -------
    pandas.DataFrame
        By item: ``score``, ``low``, ``high`` and the number of ``votes``. A rating's score is on
        the ratings' scale. A comparison's is in log-odds, and comes with ``rank``, where 1 is the
        best, ``rank_low``, ``rank_high`` and ``component``. Items of different components were
        never compared, even through others, so scores and ranks hold only within one. Last
        come ``win_rate``, against the other items, and ``elo``, each with ``_low`` and ``_high``.

    Examples
    --------
    >>> study = cm.simulate("bradley_terry", n_items=20, random_seed=0)
    >>> table = cm.scores(cm.aggregate(study.data))
    >>> table.columns[:8].tolist()
    ['score', 'low', 'high', 'rank', 'rank_low', 'rank_high', 'component', 'votes']
    """
    return able_to("scores", HasScores, idata).scores(read_fit(idata), by, ci_prob)


def predict(
    idata: xr.DataTree,
    new_data: Answers | TableLike | None = None,
    *,
    groups: Groups | None = None,
    item_prior: TableLike | None = None,
    features: TableLike | None = None,
    classifier: BaseEstimator | None = None,
) -> pd.DataFrame:
    """The class probabilities of a new batch's items, without fitting again.

    A worker whom the fit has not seen counts as a typical one. An item that it has seen keeps its
    earlier votes and its gold, with a warning, and a vote that is in both counts once. To learn
    about the workers from the batch, use `update`. A fit of a Dask frame holds no votes, so under
    it every item is judged on the batch's votes alone.

    For a fit of comparisons, give a table of ``left``, ``right`` and perhaps ``worker``. The result
    is each row's chances of ``left``, ``tie`` and ``right``.

    Parameters
    ----------
    idata
        A fit.
    new_data
        `Annotations`, or a table with one row per vote, which can be a Dask frame.
    groups, item_prior, features
        Those that the fit was given, for the new items. Every item that they name is predicted,
        with or without votes.
    classifier
        The same estimator again, if `aggregate` was given one. It is trained on the fit's items.

    Returns
    -------
    pandas.DataFrame
        The batch's items by the fit's classes. A Dask frame gives a lazy Dask frame, with the items
        in no particular order.

    Examples
    --------
    >>> batch = pd.DataFrame({"item": [500, 500], "worker": [0, 1], "label": [1, 1]})
    >>> cm.predict(fit, batch).idxmax(axis=1).to_dict()
    {500: 1}
    """
    kind = able_to("predict", CanPredict, idata)
    tables = ItemTables(groups, item_prior, features)
    if is_dask_frame(new_data):
        return predict_on_dask(as_fit(idata, needs_votes=False), new_data, tables)
    news = News(new_data, None, None, tables, classifier)
    return kind.predict(read_fit(idata, needs_votes=False), news)


def prevalence(
    idata: xr.DataTree, by: Groups | None = None, *, ci_prob: float = 0.9
) -> pd.DataFrame:
    """Each class's share of the population that the items come from.

    With 20 or more gold labels on items drawn at random, the interval rests on that gold, and holds
    however the workers err. Otherwise it is the posterior's, which a calibrated fit widens as far
    as workers share their mistakes. No such interval can allow for a bias of the whole crowd.

    Parameters
    ----------
    idata
        A fit.
    by
        Each item's group, as a Series by item id, for up to 2,000 groups. The shares are then those
        of each group's items at hand. With random gold, the workers' errors may differ by group.
    ci_prob
        The probability that the interval should hold.

    Returns
    -------
    pandas.DataFrame
        By class, or by group and class: ``share``, ``low`` and ``high``. The bounds are NaN for a
        point estimate that has neither calibration nor random gold.

    Examples
    --------
    >>> shares = cm.prevalence(fit)
    >>> shares["share"].between(shares["low"], shares["high"]).tolist()
    [True, True]
    """
    kind = able_to("prevalence", HasShares, idata)
    return kind.prevalence(read_fit(idata, needs_votes=by is not None), by, ci_prob)


def contrast(
    idata: xr.DataTree,
    by: Groups | None = None,
    *,
    label: Hashable | None = None,
    pairs: Groups | None = None,
    ci_prob: float = 0.9,
) -> pd.DataFrame:
    """The difference in one class's share between each two groups, such as two systems' pass rates.

    The interval is for the population that the items were drawn from: it holds the doubt about
    the labels, as in `prevalence`, and the luck of the draw. Without 20 or more gold labels on
    items drawn at random, a judge's bias towards one group cannot be seen, and a warning says so.

    For comparisons, it is the difference in score between each two of up to 500 items, in log-odds.
    It is NaN for two that no chain of comparisons links.

    Parameters
    ----------
    idata
        A fit.
    by
        Each item's group, as a Series by item id. There can be up to 200 groups. Comparisons need
        none, but take each prompt's category, which then leads the index.
    label
        The class to compare, such as "pass". Ratings are compared by their mean score instead.
    pairs
        Each item's prompt, as a Series by item id, where groups answered the same prompts. A prompt
        that is hard for all then no longer widens the interval.
    ci_prob
        The probability that the interval should hold.

    Returns
    -------
    pandas.DataFrame
        By ``group`` and ``other``: the ``difference``, which is the first's share less the
        second's, with ``low`` and ``high``; and the ``probability`` that it is above 0.

    Examples
    --------
    >>> system = pd.Series(np.where(votes.items < 50, "A", "B"), votes.items)
    >>> checked = cm.update(fit, gold=truth[::3], random_seed=0)
    >>> cm.contrast(checked, system, label=1).index.tolist()
    [('A', 'B')]
    """
    kind = able_to("contrast", HasGroups, idata)
    return kind.contrast(read_fit(idata), by, label, pairs, ci_prob)


def workers(
    idata: xr.DataTree, *, ci_prob: float = 0.9, positive: Hashable | None = None
) -> pd.DataFrame:
    """How accurate each worker is, and how much a vote of theirs tells.

    Parameters
    ----------
    idata
        A fit. The figures are those of `confusion`. Calibration widens their intervals.
    ci_prob
        The probability that the interval should hold.
    positive
        Of two classes, the one that sensitivity is for. By default the second, such as 1 or "yes".

    Returns
    -------
    pandas.DataFrame
        By worker:

        - ``votes``.
        - ``accuracy``, the chance of a right vote, with ``accuracy_low`` and ``accuracy_high``.
          The bounds are NaN for a point estimate that is not calibrated.
        - ``information``, the bits per vote about the true class. It is high for a steady liar,
          and 0 for someone who gives one answer whatever the item.
        - The model's own columns, such as ``capacity``.
        - ``gold_votes``, their votes on gold items, and ``gold_accuracy``, the share that is right.
          Gold that was chosen as doubtful is left out, since every worker does badly there.
        - With two classes, ``sensitivity`` and ``specificity``, each with ``_low`` and ``_high``:
          the chance of a right vote on a positive item, and on a negative one.
        - ``flag``, a short code such as "near_chance" or "got_worse", and its ``reason`` in words.
          Both are empty if nothing stands out.

        For ratings, the columns with intervals are ``offset``, ``slope`` and ``noise``; for
        comparisons, ``reliability``, ``position_bias`` and ``tie_rate``; and for tags,
        ``miss_rate`` and ``false_alarm_rate``.

    Examples
    --------
    >>> cm.workers(fit)["accuracy"].between(0.7, 0.95).all().item()
    True
    """
    fit = read_fit(idata, needs_votes=False)
    if positive is None:
        return kind_of(idata).workers(fit, ci_prob)
    return able_to("positive=", HasPositiveClass, idata).workers_for(fit, ci_prob, positive)


def diagnose(idata: xr.DataTree) -> Diagnosis:
    """Look for reasons not to trust a fit: in the chains, the design, the workers and the gold.

    With more than 200 parameters, r_hat and ESS are of the 200 that mix most slowly.

    Parameters
    ----------
    idata
        A fit by any method, of any kind of answer.

    Returns
    -------
    Diagnosis

    Examples
    --------
    >>> found = cm.diagnose(fit)
    >>> found.ok, found.codes
    (True, [])
    """
    return kind_of(idata).diagnose(read_fit(idata, needs_votes=False))


def evaluate(result: xr.DataTree | pd.DataFrame, truth: Truth) -> Scores:
    """Score labels and their probabilities on the items whose true class is known.

    Parameters
    ----------
    result
        A fit, or a table of probabilities, items by classes, such as `majority_vote` gives.
    truth
        The true classes: a mapping or Series by item, or a table of item and class. For other
        kinds of answer, anything that they take as gold.

    Returns
    -------
    Scores
        ``accuracy``, in which a tie gets an equal share; ``log_loss``, with probabilities clipped
        at 1e-6; ``brier``, summed over classes; ``ece``, the calibration error of the most probable
        class, in ten bins of equal width; ``recall`` by class; and the counts ``n_items``,
        ``n_unmatched`` and ``n_gold``.

        For ratings: ``correlation``, ``rmse``, ``mae``, and the ``coverage`` of the 90% intervals.
        For comparisons: ``pairs_in_order``; or, if the truth is comparisons that the fit has not
        seen, ``accuracy`` and ``log_loss``. For tags: ``micro_f1``, ``macro_f1``, ``precision``,
        ``recall``, ``log_loss`` and ``brier``.

    Examples
    --------
    >>> scores = cm.evaluate(fit, truth)
    >>> scores.n_items, scores.accuracy > 0.9
    (100, True)
    """
    if isinstance(result, pd.DataFrame):
        return evaluate_table(result, truth)
    return kind_of(result).evaluate(read_fit(result), truth)


def agreement(
    data: Answers | TableLike | xr.DataTree, *, level: str | None = None, ci_prob: float = 0.9
) -> Agreement:
    """Krippendorff's alpha, Fleiss' and Cohen's kappas, Gwet's AC1 and intraclass correlations.

    Items can have any number of votes. If a worker answered an item more than once, their
    answers share one vote. Agreement is not accuracy: workers who share a mistake agree.

    Parameters
    ----------
    data
        Votes of any kind, a table with one row per vote, or a fit. For tags, each item and tag is a
        question of yes or no, with the tag's own rate of chance. For comparisons, each pair of
        items on a prompt is a question.
    level
        "nominal", "ordinal" or "interval". By default, nominal for all but ratings, which are
        ordinal up to 11 different values and interval past that. For classes, "ordinal" follows the
        order of ``data.classes``, and "interval" needs them to be numbers.
    ci_prob
        The probability that alpha's interval should hold. It is from a jackknife over the items.

    Returns
    -------
    Agreement

    Examples
    --------
    >>> found = cm.agreement(votes)
    >>> found.alpha_low < found.alpha < found.alpha_high, found.cohen.shape
    (True, (5, 5))
    """
    answers = read_fit(data).data if isinstance(data, xr.DataTree) else as_answers(data)
    return agreement_in(kind_of(answers).units(answers), level, ci_prob)


def write(idata: xr.DataTree, path: File) -> None:
    """Write a fit's spans, boxes or texts as a file to train on. It lists every item.

    Parameters
    ----------
    idata
        A fit of `Spans`, `Boxes` or `Texts`.
    path
        Its suffix says the format. Spans are written as ``.jsonl``, with offsets, or as ``.conll``,
        with BIO tags. Boxes are written as ``.json``, in the format of COCO, and texts as
        ``.jsonl``.

    Examples
    --------
    >>> cm.write(cm.aggregate(cm.simulate("spans", n_items=20).data), "train.jsonl")
    """
    files = able_to("write", CanWrite, idata).training_files(read_fit(idata))
    suffix = Path(path).suffix.lower()
    if suffix not in files:
        raise InputError(f"The name {Path(path).name} must end in one of {listed(list(files))}.")
    with writing_file(path) as draft:
        draft.write_text(files[suffix](), "utf-8", newline="")


def report(
    idata: xr.DataTree,
    path: File,
    *,
    title: str | None = None,
    text: Groups | None = None,
    pairs: Groups | None = None,
) -> None:
    """Write one HTML page on a fit: the verdict, the items to review, and the workers to look at.

    The page needs no network and runs no script.

    Parameters
    ----------
    idata
        A fit of any kind of answer.
    path
        The file to write. An earlier file stays whole until the new one is.
    title
        The page's heading, such as the project's name. The date is added.
    text
        The items' text, as a Series by item id. It is shown beside the items that the page lists.
    pairs
        As in `contrast`, for a fit with groups.

    Examples
    --------
    >>> cm.report(fit, "report.html")
    """
    noted = with_notes_by_id(idata, text=text, pairs=pairs)
    write_page(read_fit(with_title(noted, title)), path)
