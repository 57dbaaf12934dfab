"""Which way round a table is, and what it must not be mistaken for."""

import json

import numpy as np
import pandas as pd
import pytest

import crowd_models as cm

PICTURES = [f"Which pet is in picture {n}?" for n in range(1, 5)]
TIMES = [f"1/{day}/2026 10:00:00" for day in range(1, 9)]


def grid(columns, classes=("cat", "dog"), n=8, **before):
    cells = np.random.default_rng(len(columns)).choice(classes, (n, len(columns)))
    return pd.concat([pd.DataFrame(before), pd.DataFrame(cells, columns=columns)], axis=1)


@pytest.fixture
def read(file):
    return lambda frame, **options: cm.read(file(frame.to_csv(index=False)), **options)


def sizes(data):
    return data.n_votes, len(data.items), len(data.workers)


def test_a_row_per_worker_is_a_wide_table_turned(read, triples):
    frame = grid(["apple", "pear", "fig"], who=list("abcdefgh")).replace({"fig": {"cat": None}})
    turned = frame.set_index("who").T.rename_axis("item").reset_index()
    assert triples(read(frame, format="by_worker")) == triples(read(turned))


@pytest.mark.parametrize(
    "frame",
    [
        grid(["apple", "pear"], Timestamp=TIMES),
        grid(["apple", "pear"], PROLIFIC_PID=list("abcdefgh")),
        grid(["Q1", "Q2"], id=range(8)),
        grid(["a.jpg", "b.jpg"]),
        grid(["a", "b"], who=[f"rater{n}" for n in range(8)]),
    ],
    ids=lambda frame: frame.columns[0],
)
def test_a_table_that_may_be_either_way_round_names_both_options(read, frame):
    with pytest.raises(cm.InputError, match=r"which way round.*by_worker.*wide"):
        read(frame)
    assert sizes(read(frame, format="by_worker")) == (16, 2, 8)
    assert sizes(read(frame, format="wide")) == (16, 8, 2)


@pytest.mark.parametrize(
    "frame",
    [
        grid(["ann", "bo"], timestamp=pd.date_range("2026", periods=8, freq="h")),
        grid(["ann", "bo"], date=TIMES),
        grid(["ann", "bo"], id=[f"r{n}" for n in range(8)]),
        grid(["rater1", "rater2"], participant=range(8)),
        grid(["test1", "test2"], (0, 1), subject=range(8)),
    ],
    ids=lambda frame: frame.columns[0],
)
def test_wide_tables_are_not_doubted(read, frame):
    assert sizes(read(frame)) == (16, 8, 2)


def test_a_form_has_questions_that_are_not_items(read):
    frame = grid(PICTURES, Timestamp=TIMES, Name=list("abcdefgh"), Age=30)
    frame["I agree to take part"], frame["Anything else?"] = "Yes", ["nice"] + [None] * 7
    data = read(frame)
    assert (list(data.items), list(data.workers)) == (PICTURES, list("abcdefgh"))
    assert "'I agree to take part', 'Anything else?'" in str(data.account)
    assert sizes(read(grid(["Which pet?"] * 3, Timestamp=TIMES[:4] * 2))) == (24, 3, 8)


def test_two_questions_about_each_picture_are_not_pooled(read):
    cats, dogs = ([f"Is there a {pet} in {n}?" for n in (1, 2, 3)] for pet in ("cat", "dog"))
    frame = grid(cats + dogs, ("yes", "no"), Timestamp=TIMES)
    with pytest.raises(cm.InputError, match=r"several questions.*'Is there a cat in #\?'"):
        read(frame)
    assert list(read(frame, label="Is there a cat in #?").items) == cats
    assert list(read(frame, item="*dog*").items) == dogs
    assert list(read(frame, item=cats[:2]).items) == cats[:2]


@pytest.mark.parametrize("n_extra", [1, 2])
def test_qualtrics_previews_and_unfinished_responses_do_not_count(read, n_extra):
    about = {"Status": ["Survey Preview"] + ["IP Address"] * 7, "Finished": [True] * 7 + [False]}
    frame = grid(["Q1", "Q2", "Q3"], **about, ResponseId=[f"R_{n}" for n in range(8)])
    frame["Q4"] = ["left", "right"] * 4
    ids = ["status", "finished", "_recordId", "QID1", "QID2", "QID3", "QID4"]
    header = [
        ["Response Type", "Finished", "Response ID", *PICTURES[:3], "Which hand do you use?"],
        [json.dumps({"ImportId": name}) for name in ids],
    ]
    data = read(pd.concat([pd.DataFrame(header[:n_extra], columns=frame.columns), frame]))
    assert (sizes(data), list(data.classes)) == ((18, 3, 6), ["cat", "dog"])
    assert sorted(data.account.left_out.values()) == [n_extra, 3, 3]


def test_prolific_submissions_that_were_not_accepted_do_not_count(read):
    status = ["APPROVED"] * 4 + ["AWAITING REVIEW", "REJECTED", "RETURNED", "TIMED-OUT"]
    data = read(grid(["img1", "img2"], **{"Participant id": range(8), "Status": status}))
    assert sizes(data) == (10, 2, 5)


def counts(totals, n, seed):
    rng = np.random.default_rng(seed)
    rows = [rng.multinomial(total, rng.dirichlet([0.4] * 3)) for total in np.resize(totals, n)]
    return pd.DataFrame(rows, columns=["cat", "dog", "fox"]).rename_axis("item")


@pytest.mark.parametrize("seed", range(3))
def test_counts_are_refused_and_numeric_votes_are_not(read, seed):
    even, uneven = counts([3], 9, seed), counts(range(1, 20, 2), 9, seed)
    for table in (
        even.where(even > 0),
        even.assign(cat=["n/a", *even["cat"][1:]]),
        (even / 3).round(2),
        counts([3, 4, 5], 30, seed),
        uneven.assign(total=uneven.sum(axis=1)),
        uneven.add_prefix("n_"),
    ):
        with pytest.raises(cm.InputError, match="table of counts"):
            read(table.reset_index())
    assert read(even.reset_index(), workers=list(even)).n_votes == 27
    rng = np.random.default_rng(seed)
    guesses = pd.DataFrame(rng.integers(4, size=(200, 5)), columns=list("abcde"))
    sparse = guesses.where(rng.random((200, 5)).argsort() < 2)
    for table, n_votes in (guesses, 1000), (sparse, 400):
        assert read(table.reset_index(names="item")).n_votes == n_votes


def test_a_folder_takes_the_tables_and_says_what_it_left(file, tmp_path):
    for name in "ann", "bo", "truth", "expert":
        file("id,label\n1,a\n2,b\n", f"votes/{name}.csv")
    file("\n", "votes/cy.csv")
    file("x", "votes/photo.png")
    data = cm.read(tmp_path / "votes", gold=tmp_path / "votes" / "expert.csv")
    assert (list(data.workers), len(data.gold)) == (["ann", "bo"], 2)
    assert "Did not read 'expert.csv', 'photo.png', 'truth.csv'" in str(data.account)
    file("id,worker,label\n1,di,a\n", "votes/more.csv")
    with pytest.raises(cm.InputError, match="no column of workers, unlike"):
        cm.read(tmp_path / "votes")
    with pytest.raises(cm.InputError, match="no files"):
        cm.read(tmp_path / "*.tsv")


def test_a_folder_of_folders_is_read_without_our_own_output(file, tmp_path):
    for name in "ann/votes.csv", "bo/votes.csv", "out/labels.csv", "out/fit.nc":
        file("item,label\n1,a\n2,b\n", name)
    assert list(cm.read(tmp_path).workers) == ["ann", "bo"]
