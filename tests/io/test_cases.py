"""Made-up files that are easily misread. Each gives the right answers, or names the cause."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import crowd_models as cm

FOLDER = Path(__file__).with_name("cases")
R, C, T = ({"answers": kind} for kind in ("ratings", "comparisons", "tags"))
FIVE = ["ann", "bo", "cy", "di", "ed"]
TOPICS = ["topic.outdoor", "topic.people", "topic.animal"]
UPLOADS = {"label": "choice", "worker": "filename"}
LISTS = {"worker": "annotators", "label": "annotations"}

# The file, the options, answers by items by workers, and words of the account.
READ = [
    ("ratings_minus_one.csv", R | {"missing": ["-1"]}, (83, 24, 6), "Took '-1.0'"),
    ("ratings_minus_one.csv", R | {"missing": [-1, 99]}, (83, 24, 6), "'99', which matched no"),
    ("ratings_minus_one.csv", R | {"scale": (-1, 10)}, (144, 24, 6), ""),
    ("classes_minus_one_float.csv", {"missing": "-1"}, (25, 12, 3), "Took '-1.0'"),
    ("ratings_99.csv", R | {"missing": 99}, (116, 30, 4), "Left out 4"),
    ("winner_loser.csv", C, (300, 5, 3), "sides are not known"),
    ("winner_loser.csv", C | {"item": ["loser", "winner"], "label": "winner"}, (300, 5, 3), ""),
    ("chosen_with_side.csv", C | {"label": "chosen"}, (300, 5, 3), "'chosen' won"),
    ("ratings_no_header.csv", R | {"header": False, "format": "wide"}, (90, 15, 6), ""),
    ("header_with_gaps.csv", R | {"workers": [1, 2, 3, 4, 5]}, (60, 12, 5), "'Listeners (5)'"),
    (
        "survey_header_with_gaps.csv",
        R | {"format": "by_worker", "item": [1, 2, 3, 4]},
        (40, 4, 10),
        "teas (4)",
    ),
    ("same_column_names.csv", R | {"workers": ["Rater"]}, (30, 10, 3), ""),
    ("ratings_mean_sd.csv", R | {"workers": FIVE}, (120, 24, 5), "'mean', 'sd'"),
    ("survey_total.csv", R | {"item": "Q*"}, (60, 6, 10), "'Total'"),
    ("ratings_average_row.csv", R | {"where": {"clip!": "Average"}}, (120, 24, 5), ""),
    ("comparisons_counted.csv", C | {"count": "count"}, (300, 5, 1), ""),
    ("ls_uploads_*", UPLOADS | {"item": "image"}, (16, 8, 2), ""),
    ("winner_three_columns.csv", C, (40, 5, 3), ""),
    ("self_comparison.csv", C, (39, 5, 3), "Left out 1: comparisons of an item with itself"),
    ("best_worst.csv", C, (120, 5, 3), "best-worst"),
    ("tags_some_columns.csv", T, (36, 12, 3), "'unsure', 'skipped_audio'; tags="),
    ("nested_votes.json", {"format": "wide", "workers": ["annotations"]}, (18, 6, 3), ""),
    ("parallel_lists.json", LISTS, (18, 6, 3), "Read 6 rows"),
    ("argilla_column_of_responses.jsonl", R, (15, 5, 3), ""),
    ("ls_storage", {"format": "label_studio"}, (4, 2, 2), ""),
    ("ls_target_storage", {}, (4, 2, 2), ""),
    ("argilla_v1_hub.json", {}, (12, 4, 3), ""),
    ("ls_imported_votes.json", {}, (12, 4, 3), "set gold= (--gold) to ground_truth"),
    ("ls_imported_votes.json", {"gold": "ground_truth"}, (12, 4, 3), "disagree are only votes"),
    ("zooniverse_two_downloads", {}, (6, 2, 5), "Left out 6: exported twice"),
    ("ls_data_id.csv", {"label": "pet", "item": "text"}, (18, 6, 3), ""),
    ("argilla_metadata_id.json", {"item": "text"}, (12, 4, 3), ""),
    ("arena_prompts.csv", C | {"repeats": "first"}, (180, 3, 30), ""),
    ("ls_from_predictions.json", {}, (12, 4, 3), "user 1 are a model's predictions"),
    ("ls_from_predictions.json", {}, (12, 4, 3), "user 3 were edited by a reviewer"),
]
REFUSED = [
    ("ratings_minus_one.csv", R, r"from 1 to 10: -1 in rows.*--missing=-1.*scale="),
    ("ratings_99.csv", R, r"from 1 to 5: 99 in rows.*--missing=99"),
    ("ratings_one_wild.csv", R, r"85 in row \d+ "),
    ("chosen_with_side.csv", C | {"item": ["chosen", "not_chosen"]}, "'chosen', 'choice'.*label="),
    ("ratings_no_header.csv", R, "looks like votes"),
    ("header_with_gaps.csv", R, "name of their own.*workers="),
    ("same_column_names.csv", R | {"format": "wide"}, "name of their own"),
    ("ratings_mean_sd.csv", R, "'mean', 'sd' are unlike.*workers="),
    ("ratings_setting_column.csv", R, "'kbps' are unlike.*workers="),
    ("survey_total.csv", R, "'Total' are unlike.*item="),
    ("ratings_average_row.csv", R, "Row 26, 'Average'"),
    ("comparisons_counted.csv", C, "'count' looks like a count.*count="),
    ("tags_numpy_text.csv", {"label": "tags"}, "several tags"),
    ("tags_set_text.csv", {"label": "tags"}, "several tags"),
    ("ls_uploads_*", UPLOADS, "item=.*'image'"),
    ("winner_1_2.csv", C, "either side: 1, 2.*winners="),
    ("winner_0_1.csv", C | {"label": "a_wins"}, "winners="),
    ("zooniverse_subtasks.csv", {}, "12: answers about a mark"),
    ("ls_data_id.csv", {"label": "pet"}, "same id.*item=.*'text'"),
    ("argilla_metadata_id.json", {}, "same id.*item=.*'text'"),
    ("argilla_ranking.json", {}, "12: spans and rankings"),
    ("argilla_ranking.json", T, "12: spans and rankings"),
    ("prodigy_blocks_text.jsonl", {}, "free text"),
]


def read(name, **options):
    return cm.read(FOLDER / name, **options)


def majority(data):
    return data.to_frame().groupby("item")["label"].agg(lambda votes: votes.mode()[0]).to_dict()


@pytest.mark.parametrize(("name", "options", "sizes", "words"), READ)
def test_read(name, options, sizes, words):
    data = read(name, **options)
    assert (data.n_votes, len(data.items), len(data.workers)) == sizes
    assert words in str(data.account)


@pytest.mark.parametrize(("name", "options", "message"), REFUSED)
def test_refused(name, options, message):
    with pytest.raises(cm.InputError, match=f"(?s){message}"):
        read(name, **options)


def test_a_winner_and_a_loser_have_no_sides():
    table = pd.read_csv(FOLDER / "winner_loser.csv")
    for data in read("winner_loser.csv", **C), cm.Comparisons.from_long(table):
        assert not data.has_sides
        assert (data.left < data.right).all()
        winners = data.items[np.where(data.outcome > 0, data.left, data.right)]
        assert sorted(winners) == sorted(table["winner"])


def test_winners_as_codes_or_as_a_column_each():
    coded = read("winner_1_2.csv", **C, winners=["1", "2"]).to_frame()
    assert coded.equals(read("winner_0_1.csv", **C, label="a_wins", winners=[1, 0]).to_frame())
    n_first = pd.read_csv(FOLDER / "winner_1_2.csv")["winner"].eq(1).sum()
    assert coded["winner"].eq("left").sum() == n_first
    counts = read("winner_three_columns.csv", **C).to_frame()["winner"].value_counts()
    sums = pd.read_csv(FOLDER / "winner_three_columns.csv").iloc[:, 3:].sum()
    assert counts[["left", "right", "tie"]].tolist() == sums.tolist()


def test_a_best_worst_set_gives_five_pairs_on_one_prompt():
    pairs = read("best_worst.csv", **C).to_frame().query("prompt == 0")
    found = {
        (r.left, r.right) if r.winner == "left" else (r.right, r.left) for r in pairs.itertuples()
    }
    best = {("ash", other) for other in ("birch", "cedar", "fir")}
    assert found == best | {("birch", "fir"), ("cedar", "fir")}


@pytest.mark.parametrize("name", ["tags_numpy_text.csv", "tags_set_text.csv"])
def test_lists_that_python_printed_are_split(name):
    for data in read(name, **T), cm.Tags.from_long(pd.read_csv(FOLDER / name)):
        assert list(data.tags) == ["animal", "food", "outdoor", "people"]


def test_tags_name_their_columns():
    table = pd.read_csv(FOLDER / "tags_some_columns.csv")
    for data in (
        read("tags_some_columns.csv", **T, tags=TOPICS),
        cm.Tags.from_long(table, tags=TOPICS),
    ):
        np.testing.assert_array_equal(data.ticks, table[TOPICS])


def test_a_correction_wins_in_either_order(triples):
    paths = [FOLDER / f"ls_download_{n}.csv" for n in (1, 2)]
    for order in paths, paths[::-1]:
        data = cm.read(order, label="choice")
        assert triples(data) == triples(cm.read(paths[1], label="choice"))
        assert "Left out 3: copies that differ" in str(data.account)


def test_imported_labels_are_gold_only_if_asked():
    data = read("ls_imported_prelabels.json")
    assert (len(data.gold), majority(data)[1], majority(data)[2]) == (0, "dog", "cat")
    assert len(read("ls_imported_prelabels.json", gold="ground_truth").gold) == 6


def test_ticking_nothing_is_a_no(file):
    data = read("ls_tags.json", tag="a")
    assert (data.n_votes, majority(data)) == (12, {1: False, 2: True, 3: False, 4: False})
    flat = file("annotation_id,annotator,id,lead_time,tags\n1,5,1,2,a\n2,6,1,2,\n3,7,1,2,b\n")
    assert cm.read(flat, tag="a").to_frame()["label"].tolist() == [True, False, False]


def test_an_empty_survey_is_a_vote_for_nothing():
    assert majority(read("zooniverse_nothing_here.csv", label="T0"))[1] == "nothing"


def test_nested_choices_are_paths():
    assert {"animal > cat", "animal > dog"} <= set(read("ls_nested_choices.json").classes)


def test_a_no_break_space_is_a_space(file):
    data = cm.read(file("item,worker,label\nclip 1,a,x\nclip\u00a01,b,y\n"))
    assert list(data.items) == ["clip 1"]


def test_a_row_just_past_the_limit_is_refused(file):
    with pytest.raises(cm.InputError, match="limit, 4 MiB"):
        cm.read(file(f"item,worker,label,text\n1,a,x,t\n2,a,y,{'x' * 5_500_000}\n"))


def test_ids_that_differ_only_in_case_are_pointed_out(file):
    path = file("item,worker,label\n1,Ann,x\n2,ann,y\n")
    for data in cm.read(path), cm.Annotations.from_long(pd.read_csv(path)):
        assert "how they are typed: 'Ann', 'ann'" in str(data.account)
