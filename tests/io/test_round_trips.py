"""Whatever is written in a supported layout reads back the same."""

import io
import unicodedata

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import crowd_models as cm
from crowd_models.io.item_files import read_truth
from crowd_models.io.writing import write_csv

ids = (
    st.text("07ab é字,;\"'=+-@|\t\n", min_size=1, max_size=5)
    .map(lambda text: unicodedata.normalize("NFC", text.strip()))
    .filter(bool)
)
CLASSES = ["=1+1", "-2", "a, b", "None", 'say "hi"', "é", "@me", "'+x"]


@st.composite
def frames(draw):
    """Long frames of awkward text, in which no worker votes twice on an item."""
    items, workers = (draw(st.lists(ids, min_size=1, max_size=4)) for _ in range(2))
    cell = st.tuples(st.sampled_from(items), st.sampled_from(workers))
    votes = {("x", "y"): "None", ("x", "z"): "é"}
    votes |= draw(st.dictionaries(cell, st.sampled_from(CLASSES)))
    rows = draw(st.permutations([(*pair, label) for pair, label in votes.items()]))
    return pd.DataFrame(rows, columns=["item", "worker", "label"])


def save(frame, path):
    if path.suffix == ".csv":
        write_csv(frame, path)
    elif path.suffix == ".tsv":
        frame.to_csv(path, sep="\t", index=False)
    elif path.suffix == ".parquet":
        frame.to_parquet(path)
    else:
        frame.to_json(path, orient="records", lines=True)


@pytest.mark.parametrize("layout", ["long", "wide"])
@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".parquet", ".jsonl"])
@settings(max_examples=20)
@given(frame=frames())
def test_votes_read_back_the_same(tmp_path_factory, triples, layout, suffix, frame):
    if suffix != ".csv":  # outside our own CSV, a leading apostrophe is a spreadsheet's guard
        frame = frame.map(lambda text: text.replace("'", "q"))
    path = tmp_path_factory.mktemp("votes") / f"votes{suffix}"
    wide = frame.pivot(index="item", columns="worker", values="label").reset_index()
    save(frame if layout == "long" else wide, path)
    data = cm.read(path, workers=None if layout == "long" else list(range(1, wide.shape[1])))
    assert sorted(triples(data)) == sorted(frame.itertuples(index=False, name=None))


@settings(max_examples=30)
@given(frame=frames())
def test_row_order_does_not_matter(triples, frame):
    shuffled, ordered = (cm.Annotations.from_long(f) for f in (frame, frame.sort_values("label")))
    assert triples(shuffled) == triples(ordered)


@settings(max_examples=30)
@given(truth=st.dictionaries(ids, st.sampled_from(CLASSES)))
def test_our_labels_read_back_as_truth(tmp_path_factory, truth):
    truth = truth | {"x": "é"}
    path = tmp_path_factory.mktemp("labels") / "labels.csv"
    write_csv(pd.Series(truth, name="label").rename_axis("item").to_frame().assign(p=0.5), path)
    assert read_truth(path).to_dict() == truth


def test_formulas_stay_text_and_numbers_stay_numbers():
    frame = pd.DataFrame({"=id": ["=1+1", "+a", "-a", "@a", "\t=a", "-2", "-2.5e3"], "n": -2})
    write_csv(frame, text := io.StringIO())
    cells = [line.removesuffix(",-2") for line in text.getvalue().splitlines()]
    assert cells == ["'=id,n", "'=1+1", "'+a", "'-a", "'@a", "'\t=a", "-2", "-2.5e3"]
