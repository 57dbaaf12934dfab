"""Small made-up exports, in the layouts that the platforms write. Most are of the same 12 votes."""

from pathlib import Path

import pytest

import crowd_models as cm

FOLDER = Path(__file__).with_name("exports")
PETS, ALL, SUBMITTED = ["cat", "dog"], (12, 4, 3), (8, 4, 2)

# The file, the options, votes by items by workers, the classes, and words of the account.
READ = [
    ("forms_row_per_worker.csv", {}, (24, 6, 4), PETS, "a row for each worker"),
    ("rater_rows.csv", {}, (24, 6, 4), PETS, "named in column 'rater'"),
    ("rater_rows.csv", {"format": "by_worker"}, (24, 6, 4), PETS, ""),
    ("qualtrics_rows.csv", {}, (48, 6, 8), PETS, "2: further rows of the header"),
    ("mturk_taskanswers.csv", {}, ALL, PETS, ""),
    ("mturk_taskanswers_two.csv", {"label": "pet"}, ALL, PETS, ""),
    ("mturk_several_items.csv", {}, (24, 8, 3), PETS, "Read 12 rows"),
    ("mturk_several_items.csv", {"label": "image1"}, ALL, PETS, ""),
    ("mturk_radio.csv", {}, ALL, [*PETS, "fox"], ""),
    ("mturk_radio.csv", {"label": "pet.cat"}, ALL, [False, True], ""),
    ("mturk_radio_on.csv", {}, ALL, [*PETS, "fox"], ""),
    ("mturk_batch?.csv", {}, (24, 8, 6), PETS, 'item="Input.text"'),
    ("mturk_batch?.csv", {"item": "Input.text"}, (24, 4, 6), PETS, ""),
    ("toloka_pools.tsv", {}, (12, 8, 3), PETS, 'item="INPUT:text"'),
    ("toloka_pools.tsv", {"item": "INPUT:text"}, ALL, PETS, "any rejected work is counted"),
    ("argilla_to_json.json", {}, ALL, PETS, "cannot be told apart"),
    ("argilla_flat.json", {}, SUBMITTED, PETS, "not submitted (discarded)"),
    ("ls_rejected.json", {}, SUBMITTED, PETS, "4: rejected"),
    ("ls_rejected.csv", {}, SUBMITTED, PETS, "4: rejected"),
    ("ls_rejected.csv", {"label": "pet"}, SUBMITTED, PETS, "4: rejected"),
    ("ls_rejected_min.json", {}, ALL, PETS, "any rejected annotations are counted"),
    ("ls_unanimous_note.csv", {"label": "pet"}, ALL, PETS, ""),
    ("appen_unanimous.csv", {"label": "pet"}, ALL, PETS, ""),
    *(
        (f"ls_pairwise{end}", {}, ALL, ["left", "right"], "")
        for end in (".csv", ".json", "_min.json")
    ),
    *((f"ls_taxonomy{end}", {}, ALL, PETS, "") for end in (".csv", ".json")),
    *((f"ls_number{end}", {}, ALL, [1, 2, 3], "to ratings") for end in (".csv", ".json")),
    ("doccano_instances_*", {"item": "text"}, SUBMITTED, PETS, ""),
    ("doccano_projects_*", {"item": "text"}, SUBMITTED, PETS, ""),
    ("doccano_meta_user.zip", {}, ALL, PETS, ""),
    ("doccano_meta_user.zip", {"format": "doccano"}, ALL, PETS, ""),
    ("doccano_confirmed.zip", {}, ALL, PETS, "no rows in 'admin.jsonl'"),
    ("prodigy_sessions.jsonl", {}, ALL, PETS, ""),
    ("prodigy_ner.jsonl", {"label": "answer"}, ALL, ["accept", "reject"], ""),
    ("zooniverse_survey.csv", {}, ALL, ["CAT", "DOG"], ""),
    ("zooniverse_dropdown.csv", {}, ALL, PETS, ""),
    ("zooniverse_unknown.csv", {}, (10, 4, 3), PETS, "Left out 2"),
    ("zooniverse_versions.csv", {"label": "Is there a cat?"}, SUBMITTED, ["No", "Yes"], ""),
    ("zooniverse_versions.csv", {"label": "T0"}, ALL, ["No", "Yes"], "'Is the picture empty?'"),
    ("abstain_minus_one.csv", {}, (18, 6, 3), [-1, 0, 1], 'missing=["-1"]'),
    ("abstain_minus_one.csv", {"missing": ["-1"]}, (8, 6, 3), [0, 1], ""),
    ("two_systems.csv", {"item": ["question_id", "model"]}, (24, 8, 3), ["fail", "pass"], ""),
    ("two_systems.csv", {"where": {"model": "b"}}, ALL, ["fail", "pass"], "Left out 12"),
    ("two_systems.csv", {"repeats": "keep"}, (24, 4, 3), ["fail", "pass"], "'model' tells"),
    ("potato.tsv", {}, ALL, PETS, ""),
    ("peerannot_answers.json", {"format": "wide"}, ALL, [0, 1], ""),
]
REFUSED = [
    ("rater_rows.csv", {"format": "wide"}, "by_worker"),
    ("qualtrics_rows.csv", {"format": "wide"}, "by_worker"),
    ("counts_table.csv", {}, "table of counts.*sums to 3"),
    ("counts_table.csv", {"format": "wide"}, "table of counts"),
    ("mturk_taskanswers_two.csv", {}, "several questions.*pet.*sure"),
    ("doccano_csv_tags.zip", {}, "several tags"),
    ("doccano_instances_*", {}, "item=.*'text'"),
    ("doccano_projects_*", {}, "item=.*'text'"),
    ("prodigy_ner.jsonl", {}, "ner_manual"),
    ("zooniverse_versions.csv", {}, r"'Is there a cat\?', 'Is the picture empty\?'"),
    ("ls_unanimous_note.csv", {}, "several questions"),
    ("appen_unanimous.csv", {}, "several questions"),
    ("ls_region.json", {}, "a span or a region"),
    ("two_systems.csv", {}, "'model'.*where=.*item="),
    ("argilla_flat_pandas.csv", {}, "JSON or Parquet"),
    ("argilla_hf.csv", {}, "JSON or Parquet"),
    ("peerannot_answers.json", {}, "wide.*by_worker"),
]


@pytest.mark.parametrize(("name", "options", "sizes", "classes", "words"), READ)
def test_read(name, options, sizes, classes, words):
    data = cm.read(FOLDER / name, **options)
    assert (data.n_votes, len(data.items), len(data.workers)) == sizes
    assert list(data.classes) == classes
    assert words in str(data.account)


@pytest.mark.parametrize(("name", "options", "message"), REFUSED)
def test_refused(name, options, message):
    with pytest.raises(cm.InputError, match=f"(?s){message}"):
        cm.read(FOLDER / name, **options)


def test_each_vote_goes_to_its_own_item_and_worker(triples):
    def votes(name, **options):
        return triples(cm.read(FOLDER / name, **options))

    assert {("p1.png", "W3", "cat"), ("p5.png", "W3", "dog")} < {*votes("mturk_several_items.csv")}
    assert votes("mturk_radio.csv") == votes("mturk_radio_on.csv")
    assert votes("mturk_radio.csv")[1:3] == [("H1", "W2", "dog"), ("H1", "W3", "fox")]
    assert votes("rater_rows.csv")[1:3] == [("item1", "r2", "dog"), ("item1", "r3", "cat")]
    assert votes("doccano_meta_user.zip")[0] == (1, "coder1", "dog")
    assert [vote[2] for vote in votes("doccano_csv_tags.zip", tag="cat")[-3:]] == [True] * 3
    joined = votes("doccano_instances_*", item="text")
    assert len({(item, label) for item, _, label in joined}) == 4


def test_gold_standard_classifications_are_gold():
    assert cm.read(FOLDER / "zooniverse_gold.csv").gold.to_dict() == {1: "dog", 2: "cat"}
