import io
import warnings
from itertools import product

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.text import Text

import crowd_models as cm
from crowd_models._util.errors import short
from tests.crowds import independent, quick
from tests.reference import compiles

pytestmark = compiles("community")

CLASSES = ["$5 to $10", r"$\frac{$", "_private", "x" * 300, *"abcdef"]
WORKERS = ["_ann", "$x^$", "a/b", "two\nlines", "someone" + "." * 200 + "@example.org"]
OF_CLASSES = set(cm.plots.__all__) - {"scores", "tags"}
ONE_PANEL = ["workers", "membership", "prevalence", "probabilities", "uncertain_items"]


def gibbs(model):
    with warnings.catch_warnings(action="ignore"):  # of short chains
        return cm.sample(model, method="gibbs", draws=50, tune=50, random_seed=0, progressbar=False)


@pytest.fixture(scope="module")
def few():
    """Five workers and ten classes, with awkward names. The last worker guesses."""
    data, truth, _ = cm.simulate(
        "honest_worker",
        n_workers=5,
        n_classes=10,
        capacity=[0.9, 0.8, 0.8, 0.7, 0.1],
        random_seed=0,
    )
    items = pd.Index([f"$_{i}^$" for i in data.items])
    data = cm.Annotations(items, pd.Index(WORKERS), pd.Index(CLASSES), data.codes)
    return gibbs(cm.community(data)), pd.Series(data.classes[truth], items)


@pytest.fixture(scope="module")
def many():
    data, truth, _ = cm.simulate(
        "honest_worker", n_items=2000, n_workers=800, votes_per_item=5, random_seed=0
    )
    return gibbs(cm.community(data)), truth


def draw(name, idata, truth, **options):
    return getattr(cm.plots, name)(
        *((idata, truth) if name == "reliability" else (idata,)), **options
    )


def row_names(ax):
    return [label.get_text() for label in ax.get_yticklabels()]


@pytest.mark.filterwarnings("error::UserWarning")  # such as a layout that does not fit
@pytest.mark.parametrize(
    ("name", "case"),
    # Among the many, no two workers share ten items.
    sorted(set(product(OF_CLASSES, ["few", "many"])) - {("pair_agreement", "many")}),
)
def test_a_plot_fits_its_figure_and_leaves_the_settings_alone(name, case, request):
    idata, truth = request.getfixturevalue(case)
    settings = dict(plt.rcParams)
    figure = draw(name, idata, truth).figure
    figure.savefig(io.BytesIO(), dpi=40)
    assert dict(plt.rcParams) == settings
    assert plt.get_fignums() == [figure.number]
    drawn, (width, height) = figure.get_tightbbox(), figure.get_size_inches()
    assert min(drawn.x0, drawn.y0, width - drawn.x1, height - drawn.y1) > -0.05
    assert max(width, height) < 12
    assert not [t for t in figure.findobj(Text) if "$" in t.get_text() and t.get_parse_math()]


@pytest.mark.parametrize("name", [*ONE_PANEL, "reliability", "pair_agreement"])
def test_one_panel_goes_on_the_axes_given(name, few):
    figure, (left, right) = plt.subplots(1, 2)
    assert draw(name, *few, ax=right) is right
    assert right.has_data() and not left.has_data()
    assert plt.get_fignums() == [figure.number]


def test_workers_are_drawn_at_their_accuracy_and_the_guesser_is_marked(few):
    ax, table = cm.plots.workers(few[0]), cm.workers(few[0])
    table.index = [short(name, 28) for name in table.index]
    names, (others, marked) = row_names(ax), ax.lines
    for x, y in others.get_xydata():
        assert x == pytest.approx(table.loc[names[int(y)], "accuracy"])
    assert [names[int(y)] for y in marked.get_ydata()] == [table.index[-1]]


def test_a_cloud_has_every_worker_near_their_number_of_votes(many):
    points = np.concatenate([line.get_xydata() for line in cm.plots.workers(many[0]).lines])
    table = cm.workers(many[0]).query("votes > 0").sort_values("accuracy")
    votes, accuracy = points[points[:, 1].argsort()].T
    np.testing.assert_allclose(accuracy, table["accuracy"])
    np.testing.assert_allclose(votes, table["votes"], rtol=0.1)


def test_confusion_has_the_true_class_in_its_rows():
    matrix = [[0.9, 0.1], [0.4, 0.6]]
    data = cm.simulate("biased_worker", confusion=matrix, random_seed=0).data
    idata = cm.fit_em(cm.biased_worker(data))
    ax = cm.plots.confusion(idata, workers=[7, 2]).axes[1]
    np.testing.assert_allclose(ax.images[0].get_array(), cm.confusion(idata).sel(worker=2))
    assert ax.get_title().startswith("Worker 2")


def test_the_legend_keeps_names_that_matplotlib_would_hide(few):
    ax = cm.plots.uncertain_items(few[0], n=4)
    assert [text.get_text() for text in ax.get_legend().get_texts()][:3] == CLASSES[:3]
    assert row_names(ax) == list(cm.labels(few[0])["probability"].nsmallest(4).index)


def test_the_histogram_counts_every_item_once(many):
    assert sum(bar.get_height() for bar in cm.plots.probabilities(many[0]).patches) == 2000


def test_reliability_against_a_case_worked_by_hand():
    table = pd.DataFrame({"a": [0.95] * 4 + [0.35] * 2, "b": [0.05] * 4 + [0.65] * 2})
    ax = cm.plots.reliability(table, pd.Series(list("aaabba")))
    np.testing.assert_allclose(ax.lines[-1].get_xydata(), [[0.65, 0.5], [0.95, 0.75]])


def test_convergence_shows_a_stuck_chain_first_under_its_own_name(few):
    idata = few[0].copy(deep=True)
    stuck = idata["posterior"]["skill"].sel(worker="$x^$")
    stuck[0] += 50
    density, trace = cm.plots.convergence(idata).axes[:2]
    assert density.get_title(loc="left") == "skill[$x^$]"
    np.testing.assert_allclose([line.get_ydata() for line in trace.lines], stuck)


def test_a_point_estimate_with_more_classes_than_colours():
    data = cm.simulate("honest_worker", n_items=300, n_classes=60, random_seed=0).data
    idata = cm.fit_em(cm.honest_worker(data))
    assert len(row_names(cm.plots.prevalence(idata))) == 40
    assert "interval" not in cm.plots.workers(idata).get_xlabel()
    widths = [bar.get_width() for bar in cm.plots.uncertain_items(idata, n=3).patches]
    assert len(widths) == 3 * 11 and sum(widths) == pytest.approx(3)


def test_refusals_name_their_cause():
    idata = cm.fit_em(cm.honest_worker(cm.simulate("honest_worker", random_seed=0).data))
    with pytest.raises(ValueError, match="no communities"):
        cm.plots.membership(idata)
    with pytest.raises(ValueError, match="point estimate"):
        cm.plots.convergence(idata)
    with pytest.raises(ValueError, match="no worker 'bob'"):
        cm.plots.confusion(idata, workers=["bob"])
    with pytest.raises(ValueError, match="Expected a fit"):
        cm.plots.workers(pd.DataFrame())
    assert not plt.get_fignums()


@given(st.text("ab$ é\n\t\u202e\u732b"), st.integers(3, 40))
def test_a_short_name_is_one_line_that_fits(name, width):
    text = short(name, width)
    assert text.isprintable() and len(text) == min(len(name), width)
    assert text == name or len(name) > width or not name.isprintable()


def test_long_names_that_differ_only_in_the_middle_are_told_apart():
    names = pd.Index([f"annotator_of_the_team_{n}@a-long-company.example" for n in range(8, 13)])
    data = cm.simulate("honest_worker", n_items=20, n_workers=5, random_seed=0).data
    idata = cm.fit_em(cm.honest_worker(cm.Annotations(data.items, names, data.classes, data.codes)))
    assert len(set(row_names(cm.plots.workers(idata)))) == 5
    titles = [ax.get_title() for ax in cm.plots.confusion(idata, workers=names[:2]).axes[:2]]
    assert "_8@" in titles[0] and "_9@" in titles[1]


def test_prevalence_by_group_draws_the_table_with_the_highest_first():
    rng = np.random.default_rng(0)
    system = pd.Series(np.repeat(["$a_1$", "b"], 100))
    truth = (rng.random(200) < np.repeat([0.2, 0.8], 100)).astype(int)
    idata = quick(independent(rng, truth, [0.9] * 3))
    ax = cm.plots.prevalence(idata, system)
    assert [tick.get_text() for tick in ax.get_yticklabels()] == ["b", "$a_1$"]
    expected = cm.prevalence(idata, system)["share"].xs(1, level="class")[::-1]
    np.testing.assert_allclose(ax.lines[0].get_xdata(), expected)
