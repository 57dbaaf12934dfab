"""The logs were written by promptfoo 0.121 and Inspect 0.3.298, on mock models, and then cut."""

import json
from pathlib import Path

import pandas as pd
import pytest

import crowd_models as cm
from crowd_models.api.reading import read_with_columns

LOGS = Path(__file__).with_name("logs")
PROMPTFOO = LOGS / "promptfoo.json"
INSPECT = [LOGS / "old.eval", LOGS / "new.json"]
BESIDE = {"group": "system", "pairs": "prompt"}


def test_promptfoo_s_graders_are_the_workers_and_their_errors_are_no_votes(triples):
    data, about = read_with_columns(PROMPTFOO, label="llm-rubric", about=BESIDE)
    assert (data.n_votes, len(data.items)) == (28, 20)
    assert [vote for vote in triples(data) if vote[0] == "4 | old"] == [
        ("4 | old", "file://judge.cjs", "fail")
    ]
    assert "8: errors of the grader" in str(data.account)
    assert "2: errors of the system under test" in str(data.account)
    assert about["group"].value_counts().to_dict() == {"old": 10, "new": 10}
    assert about["pairs"].nunique() == 5  # each test was run twice


def test_promptfoo_s_scores_add_up_to_its_own_totals():
    tone = cm.read(PROMPTFOO, label="tone", answers="ratings", scale=(0, 1)).to_frame()
    for column in json.loads(PROMPTFOO.read_text())["results"]["prompts"]:
        own = tone["label"][tone["item"].str.endswith(column["provider"])]
        assert own.sum() == pytest.approx(column["metrics"]["namedScores"]["tone"])


def test_promptfoo_s_lines_are_its_json_and_count_once_beside_it(tmp_path, triples):
    lines = tmp_path / "results.jsonl"
    results = json.loads(PROMPTFOO.read_text())["results"]["results"]
    lines.write_text("\n".join(map(json.dumps, results)))
    expected = triples(cm.read(PROMPTFOO, label="llm-rubric"))
    assert triples(cm.read(lines, label="llm-rubric")) == expected
    assert triples(cm.read([lines, PROMPTFOO], label="llm-rubric")) == expected


def test_another_run_s_answers_are_not_the_same_items(tmp_path):
    log = json.loads(PROMPTFOO.read_text())
    for result in log["results"]["results"]:
        result["id"] += "-again"
    runs = [PROMPTFOO, tmp_path / "again.json"]
    runs[1].write_text(json.dumps(log))
    with pytest.raises(cm.InputError, match=r"item= .*'id'"):
        cm.read(runs, label="llm-rubric")
    _, about = read_with_columns(runs, label="llm-rubric", item="id", about={"group": "file"})
    assert about["group"].value_counts().to_dict() == {"promptfoo": 20, "again": 20}


def test_one_grader_s_rubrics_must_all_pass(tmp_path):
    def result(n, *passes):
        checks = [{"assertion": {"type": "llm-rubric"}, "pass": p, "score": p} for p in passes]
        ids = {"id": n, "testIdx": n, "promptIdx": 0, "provider": "a", "prompt": {"label": "p"}}
        grades = {"success": all(passes), "score": 0, "gradingResult": {"componentResults": checks}}
        return ids | grades | {"testCase": {}}

    path = tmp_path / "results.json"
    path.write_text(json.dumps([result(0, True, False), result(1, True, True)]))
    assert cm.read(path).to_frame()["label"].tolist() == ["fail", "pass"]


def test_inspect_s_scorers_with_different_models_judge_one_question(triples):
    data, about = read_with_columns(INSPECT, label="model_graded_qa", about=BESIDE)
    assert data.workers.tolist() == ["mockllm/a", "mockllm/b"]
    assert [vote[1:] for vote in triples(data) if vote[0] == "capitals/1/2 | mockllm/old"] == [
        ("mockllm/a", "C"),
        ("mockllm/b", "I"),
    ]
    assert "errors of the grader" in str(data.account)
    assert about["group"].value_counts().tolist() == [6, 6]
    assert about["pairs"].nunique() == 3


def test_inspect_s_other_scores_are_other_questions():
    with pytest.raises(cm.InputError, match=r"'includes', 'rubric\.clarity', 'rubric\.depth'"):
        cm.read(INSPECT)
    depth = cm.read(INSPECT[0], label="rubric.depth", answers="ratings").to_frame()
    assert depth.set_index("item")["label"]["capitals/2/1 | mockllm/old"] == 5
    joined = cm.read(INSPECT, label="model_graded_qa,includes", answers="ratings").to_frame()
    assert joined.groupby("worker")["label"].min().to_dict() == {
        "includes": 1,
        "model_graded_qa": 0,
    }


@pytest.mark.parametrize("at", [60, 200, -30])
def test_a_damaged_eval_file_is_refused(tmp_path, at):
    content = bytearray(INSPECT[0].read_bytes())
    content[at] ^= 0x55
    (tmp_path / "run.eval").write_bytes(content)
    with pytest.raises(cm.InputError, match=r"run\.eval"):
        cm.read(tmp_path / "run.eval", label="model_graded_qa")


def test_arena_battles(tmp_path):
    winners = ["model_a", "model_b", "tie", "tie (bothbad)", "both_bad", "tie (inconsistent)"]
    battles = pd.DataFrame({"model_a": "x", "model_b": "y", "winner": winners, "anony": True})
    battles = battles.assign(judge="arena_user_1", conversation_a=[[{"role": "user"}]] * 6)
    battles.rename_axis("question_id").reset_index().to_json(tmp_path / "b.json", orient="records")
    data = cm.read(tmp_path / "b.json", answers="comparisons", where={"anony": "true"})
    assert data.to_frame()["winner"].tolist() == ["left", "right", *["tie"] * 4]
    with pytest.raises(cm.InputError, match=r"battles of models. Set answers="):
        cm.read(tmp_path / "b.json")
