import json
import os
import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rapidfuzz.distance import Levenshtein

import crowd_models as cm
from crowd_models.kernels.alignment import GAP, GAP_COST, align
from crowd_models.kinds.texts.words import pieces, words_of

SEED = int(os.environ.get("CROWD_MODELS_SEED", "0"))
pytestmark = pytest.mark.filterwarnings("ignore:There is too little overlap")


def table(*items):
    rows = [(i, w, text) for i, texts in enumerate(items) for w, text in enumerate(texts)]
    return pd.DataFrame(rows, columns=["item", "worker", "text"])


def fitted(frame, **options):
    return cm.aggregate(cm.Texts.from_long(frame, **options), progressbar=False)


def result(*texts, **options):
    return cm.labels(fitted(table(texts), **options))["text"][0]


def rover_error(frame, truth):
    texts = cm.estimators.ROVER(words_of, " ".join).fit_predict(frame.assign(task=frame["item"]))
    return cm.evaluate(
        fitted(texts.reset_index(name="text").assign(worker=0)), truth
    ).word_error_rate


@pytest.fixture(scope="module")
def study():
    rates = {
        "wrong_word_rate": [0.05, 0.1, 0.1, 0.1, 0.1, 0.5, 0.1, 0.1],
        "miss_rate": [0.03] * 7 + [0.4],
        "false_alarm_rate": 0.02,
    }
    sizes = {"n_items": 200, "n_workers": 8, "votes_per_item": 3}
    return cm.simulate("texts", **sizes, **rates, random_seed=SEED)


@pytest.fixture(scope="module")
def fit(study):
    return cm.aggregate(study.data, progressbar=False)


@given(*[st.lists(st.integers(0, 3), max_size=8)] * 2)
def test_two_sequences_align_at_their_edit_distance(first, second):
    cost = GAP_COST * (1 - np.eye(4, dtype=np.uint8))
    words = np.array(first + second, np.int32)
    slots = align(words, np.array([len(first), len(second)]), cost, False)
    assert [column[column != GAP].tolist() for column in slots.T] == [first, second]
    assert (slots[:, 0] != slots[:, 1]).sum() == Levenshtein.distance(first, second)


@given(st.text())
def test_a_text_is_the_sum_of_its_pieces(text):
    assert "".join(pieces(text)) == text
    assert len(pieces(text)[1::2]) == len(words_of(text))


@settings(max_examples=15)
@given(st.text("aB1 ,.'-$猫้", min_size=1).filter(words_of))
def test_what_all_wrote_comes_back_as_it_was(text):
    assert result(text, text, text, style="transcripts") == text.strip()


def test_words_ignore_case_and_punctuation_but_not_meaning():
    assert words_of("It\N{RIGHT SINGLE QUOTATION MARK}s ＯＫ, (really)!") == [
        "it's",
        "ok",
        "really",
    ]
    assert words_of("नमस्ते दुनिया") == ["नमस्ते", "दुनिया"]
    different = ["5", "-5", ".5", "$5", "5%", "3.5", "35", "3 5", "C", "C++", "C#"]
    assert len({tuple(words_of(text)) for text in different}) == len(different)


def test_transcripts_merge_into_what_nobody_wrote_and_keep_the_typing():
    answers = [
        '"Well, Mr. Smith," she sad, "it costs $3.50!"',
        '"Well, Mr. Smyth," she said, "it costs $3.50!"',
        "well mr smith she said it cost $3.50",
    ]
    assert result(*answers) == '"Well, Mr. Smith," she said, "it costs $3.50!"'


def test_words_that_nobody_wrote_side_by_side_do_not_run_together():
    answers = ["we saw red", "we saw red", "we saw red x y", "we saw bed cars", "we saw fed cars"]
    assert result(*answers, "we saw led cars", style="transcripts") == "we saw red cars"


@pytest.mark.parametrize(
    "true",
    ["今天的天气很好，我们去公园吧。", "きょうは、コーヒーをのみました。", "ฉันชอบกินข้าวผัดมากเลยนะ"],
)
def test_scripts_without_spaces_merge_by_character(true):
    typed = pieces(true)
    answers = ["".join([*typed[:at], "猫", *typed[at + 1 :]]) for at in (1, 7, 17)]
    assert result(*answers) == true


def test_it_beats_rover_and_its_sure_words_are_right(study, fit):
    frame = study.data.to_frame()
    assert cm.evaluate(fit, study.truth).word_error_rate < 0.85 * rover_error(frame, study.truth)
    words = cm.label_probabilities(fit)
    assert words.groupby(["item", "position"])["probability"].sum().max() < 1
    sure = words.query("probability >= 0.9 and word != ''")
    is_right = [row.word in words_of(study.truth[row.item]) for row in sure.itertuples()]
    assert len(sure) > 1000
    assert np.mean(is_right) > 0.95


def test_workers_are_measured_and_flagged(fit):
    workers = cm.workers(fit)
    assert workers["flag"].tolist() == [""] * 5 + ["word_errors", "", "drops_words"]
    assert workers["miss_rate"][7] == pytest.approx(0.4, abs=0.08)
    true = [0.1, 0.15, 0.15, 0.15, 0.15, 0.53, 0.15, 0.48]
    assert workers["word_error_rate"].tolist() == pytest.approx(true, abs=0.06, rel=0.2)


def test_nobody_is_flagged_for_one_bad_item():
    frame = cm.simulate("texts", n_items=8, n_workers=4, wrong_word_rate=0.05, random_seed=SEED)
    frame = frame.data.to_frame()
    long = " ".join(f"w{n}" for n in range(100))
    frame.loc[:3, "text"] = [long, long, long, "sorry"]
    assert (cm.workers(fitted(frame))["flag"] == "").all()


def test_copies_do_not_outvote_the_others():
    rates = {"wrong_word_rate": [0.3, 0.1, 0.1, 0.1], "miss_rate": 0.02, "false_alarm_rate": 0.02}
    data, truth, _ = cm.simulate("texts", n_items=100, n_workers=4, **rates, random_seed=SEED)
    frame = data.to_frame()
    copies = [frame[frame["worker"] == 0].assign(worker=10 + n) for n in range(3)]
    assert cm.evaluate(fitted(pd.concat([frame, *copies])), truth).word_error_rate < 0.05


TRANSLATED = [
    "I think that Yamada is liked by everyone.",
    "I think everyone likes Yamada.",
    "Everybody is fond of Yamada, I believe.",
    "I think Yamada is liked by all.",
    "asdf",
]


@pytest.mark.parametrize(
    ("answers", "style", "best"),
    [
        (TRANSLATED, "translations", ("I think Yamada is liked by all.", TRANSLATED[0])),
        (["Paris", "paris.", "Paris", "Lyon", "in Paris, France"], "short answers", ["Paris"]),
        (["北京大学", "清华大学", "北京大学"], "short answers", ["北京大学"]),
    ],
)
def test_other_styles_keep_a_whole_answer_and_claim_no_probability(answers, style, best):
    fit = fitted(table(answers))
    assert f"taken for {style};" in str(cm.diagnose(fit))
    assert cm.labels(fit).columns.tolist() == ["text", "agreement", "votes"]
    assert cm.labels(fit)["text"][0] in best
    assert "probability" not in cm.label_probabilities(fit)


def test_the_style_can_be_told_and_is_remembered(study, fit):
    assert "taken for transcripts" in str(cm.diagnose(fit))
    frame = study.data.to_frame()
    told = cm.update(fitted(frame[:30], style="translation"), frame[30:60])
    assert "declared to be translations" in str(cm.diagnose(told))
    assert cm.labels(told)["text"].isin(frame["text"]).all()
    with pytest.raises(cm.InputError, match="style"):
        fitted(frame, style="poems")


def test_the_order_of_rows_and_batches_changes_nothing(study, fit):
    frame = study.data.to_frame().sample(frac=1, random_state=SEED)
    joint = cm.update(fitted(frame[:200]), frame[150:])
    pd.testing.assert_frame_equal(cm.labels(joint), cm.labels(fit))


def test_a_worker_can_be_left_out_and_followed(study, fit):
    frame = study.data.to_frame()
    rest = cm.labels(fitted(frame[frame["worker"] != 5]))
    pd.testing.assert_frame_equal(cm.labels(cm.update(fit, without=[5])), rest)
    history = cm.history(cm.update(fitted(frame[:300]), frame[300:])).reset_index()
    assert set(history.nsmallest(4, "quality")["worker"]) == {5, 7}


def test_a_saved_fit_outlasts_a_change_in_what_a_word_is(fit, monkeypatch):
    before = cm.labels(fit)["text"]
    monkeypatch.setattr("crowd_models.kinds.texts.words._WORD", re.compile(r"(\w{1,2})"))
    assert cm.labels(fit)["text"].str.split().equals(before.str.split())


def test_a_sliced_fit_is_refused(fit):
    for dim in "item", "worker", "candidate", "cell", "slot", "piece":
        with pytest.raises(cm.InputError, match="not a whole fit"):
            cm.labels(fit.isel({dim: slice(3)}, missing_dims="ignore"))


def test_gold_is_the_result_and_shows_whom_to_trust():
    true = [f"one two three four n{n}" for n in range(60)]
    frame = table(*[[t, t[:-1] + "x", t[:-1] + "x"] for t in true])
    before = fitted(frame)
    after = cm.update(before, gold=dict(enumerate(true[:30])), gold_chosen="random")
    assert not cm.labels(before)["text"].isin(true).any()
    assert cm.labels(after)["text"].tolist() == true
    assert cm.workers(after)["gold_votes"].tolist() == [30] * 3


def test_any_accepted_text_counts():
    fit = fitted(table(["in 1972", "In 1972."], ["a b c d", "a b c d"]))
    truth = pd.DataFrame({"item": [0, 0, 1, 9], "text": ["1972", "in 1972", "a x c d e", "z"]})
    scores = cm.evaluate(fit, truth)
    assert dict(scores) == pytest.approx(
        {"word_error_rate": 0.2, "exact_match": 0.5, "n_items": 2, "n_unmatched": 1, "n_gold": 0}
    )
    reviewed = cm.update(fit, gold=truth[:2])
    assert cm.labels(reviewed)["text"][0] == "1972"
    assert cm.labels(reviewed)["agreement"][0] == 1


def test_odd_answers_survive_saving_writing_and_the_report(tmp_path):
    odd = "<script>alert(1)</script> a\0b 猫\nnext"
    frame = table([odd, odd, "<b>other</b> a"], ["...", "?"], [None, " "], [7, "007", 7], ["alone"])
    fit = fitted(frame, style="transcripts", gold={4: "Known"})
    texts = cm.labels(fit)["text"]
    assert texts.fillna("").tolist() == [odd.replace("\0", " "), "...", "", "7", "Known"]
    cm.save(fit, tmp_path / "fit.nc")
    loaded = cm.load(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(cm.labels(loaded), cm.labels(fit))
    cm.write(loaded, tmp_path / "out.jsonl")
    lines = map(json.loads, (tmp_path / "out.jsonl").read_text("utf-8").splitlines())
    assert [(line["id"], line["text"]) for line in lines][1:3] == [(1, "..."), (2, None)]
    cm.report(loaded, tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "&lt;script&gt;" in page
    assert "<script" not in page
    assert "<mark>007</mark>" in page


def test_agreement_and_candidates():
    data = cm.Texts.from_long(table(["a b c d e", "a b c d x"]))
    assert cm.agreement(data).observed == pytest.approx(0.8)
    votes = cm.candidates(data)
    assert votes.items[-2:].tolist() == [(0, 4, "e"), (0, 4, "x")]
    assert votes.to_frame()["label"][-4:].tolist() == ["written", "none", "none", "written"]


def test_the_text_that_was_shown_is_not_passed_as_agreement():
    with pytest.warns(UserWarning, match="same to the letter"):
        fitted(table(*[[f"this is sentence number {n}"] * 3 for n in range(12)]))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: fitted(table(["a " * 10_001] * 2)), "20,002 words"),
        (lambda: fitted(table(["a" * 300_000])), "300,000 characters"),
        (lambda: fitted(table(["a"] * 1_001)), "1,001 answers"),
        (lambda: fitted(table(["...", "!"])), "No answer has a word"),
        (lambda: fitted(table(["a"]), gold={5: "a"}), "answers lack: 5"),
        (lambda: cm.aggregate(cm.Texts.from_long(table(["a"])), draws=10), "candidates"),
    ],
)
def test_refusals(make, message):
    with pytest.raises(cm.InputError, match=message):
        make()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "style", "most"),
    [
        ("speech", "transcripts", 0.065),
        ("translation", "translations", 0.609),
        ("questions", "short answers", 0.502),
    ],
)
def test_public_sets(data_folder, name, style, most):
    folder = data_folder / "texts" / name
    fit = cm.aggregate(cm.read(folder / "answers.csv", answers="texts"), progressbar=False)
    assert f"taken for {style};" in str(cm.diagnose(fit))
    assert cm.evaluate(fit, pd.read_csv(folder / "truth.csv")).word_error_rate <= most
