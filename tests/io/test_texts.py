"""Free text in tables, and as each platform exports it."""

import json

import pandas as pd
import pytest

import crowd_models as cm
from crowd_models.cli import main

SAID = [
    (1, "ann", "Hello, world #1 of two."),
    (1, "bob", "hello world #1 of two"),
    (2, "ann", 'She said "no"\nand left.'),
    (2, "bob", "=she said no and laughed"),
]
ITEMS = {item: [(w, t) for i, w, t in SAID if i == item] for item in (1, 2)}


def lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def csv(columns, rows, sep=","):
    return pd.DataFrame(rows, columns=columns.split()).to_csv(index=False, sep=sep)


def label_studio():
    def annotation(worker, text):
        typed = {"from_name": "heard", "type": "textarea", "value": {"text": text.split("\n")}}
        chosen = {"from_name": "quality", "type": "choices", "value": {"choices": ["good"]}}
        return {"completed_by": {"email": worker}, "result": [typed, chosen]}

    tasks = [
        {"id": i, "data": {"audio": f"{i}.wav"}, "annotations": [annotation(*a) for a in answers]}
        for i, answers in ITEMS.items()
    ]
    tasks[0]["annotations"].append(annotation("cy", "skipped") | {"was_cancelled": True})
    return {"export.json": json.dumps(tasks)}


def label_studio_csv():
    def cell(text):
        return json.dumps([{"text": text.split("\n")}]) if "\n" in text else text

    rows = [(i, w, n, 1.0, f"{i}.wav", cell(t)) for n, (i, w, t) in enumerate(SAID)]
    return {"export.csv": csv("id annotator annotation_id lead_time audio heard", rows)}


def prodigy(field, **more):
    said = [(*each, "accept") for each in SAID] + [
        (1, "cy", "no", "reject"),
        (2, "cy", "", "ignore"),
    ]
    records = [
        {"_task_hash": i, "_annotator_id": w, "text": "shown", field: t, "answer": verdict} | more
        for i, w, t, verdict in said
    ]
    return {"export.jsonl": lines(records)}


def doccano():
    return {
        f"{worker}.jsonl": lines(
            {"id": i, "text": f"source {i}", "label": [t]} for i, w, t in SAID if w == worker
        )
        for worker in ("ann", "bob")
    }


def argilla():
    records = [
        {
            "id": i,
            "fields": {"text": f"source {i}"},
            "responses": {"typed": [{"user_id": w, "value": t} for w, t in answers]},
        }
        for i, answers in ITEMS.items()
    ]
    return {"export.json": json.dumps(records)}


TOLOKA = "INPUT:audio OUTPUT:text ASSIGNMENT:task_id ASSIGNMENT:worker_id"
FILES = {
    "long": {"a.csv": csv("item worker text", SAID)},
    "beside the source": {
        "a.csv": csv("item worker translation text", [(*row, f"{row[0]}") for row in SAID])
    },
    "wide": {"a.csv": csv("item ann bob", [(i, *dict(a).values()) for i, a in ITEMS.items()])},
    "a file each": {
        f"{worker}.csv": csv("id text", [(i, t) for i, w, t in SAID if w == worker])
        for worker in ("ann", "bob")
    },
    "label_studio": label_studio(),
    "label_studio_csv": label_studio_csv(),
    "prodigy": prodigy("user_input"),
    "prodigy_audio": prodigy("transcript"),
    "prodigy_field": prodigy("typed", field_id="typed"),
    "doccano": doccano(),
    "argilla": argilla(),
    "toloka": {"a.tsv": csv(TOLOKA, [(f"{i}.wav", t, i, w) for i, w, t in SAID], "\t")},
    "mturk": {"a.csv": csv("HITId WorkerId Answer.transcription", SAID)},
}


@pytest.mark.parametrize("files", FILES.values(), ids=FILES)
def test_every_source_gives_the_texts_as_they_were_typed(files, tmp_path, triples):
    for name, content in files.items():
        (tmp_path / name).write_text(content, "utf-8", newline="")
    assert triples(cm.read([tmp_path / name for name in files], answers="texts")) == SAID


def test_numbers_stay_as_they_were_typed(tmp_path):
    path = tmp_path / "a.csv"
    path.write_text("item,worker,text\n1,a,007\n1,b,7\n1,c,7.50\n1,d,\n")
    data = cm.read(path, answers="texts", style="short answers")
    assert data.to_frame()["text"].tolist() == ["007", "7", "7.50"]
    assert data.account.left_out == {"no label": 1}
    assert data.style == "short_answers"


def test_the_command_line(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.csv").write_text(csv("item worker text", [*SAID, (2, "cy", SAID[3][2])]))
    (tmp_path / "b.csv").write_text(csv("item worker text", [(3, "ann", "One more time, please.")]))
    (tmp_path / "truth.csv").write_text("item,text\n1,Hi\n1,Hello world #1 of two\n")
    for command in [
        "fit a.csv --answers texts --style transcripts --out out",
        "evaluate out truth.csv",
        "fit b.csv --continue out --gold truth.csv --out out",
        "write out train.jsonl",
    ]:
        assert main(command.split()) == 0
    printed = capsys.readouterr().out
    assert "declared to be transcripts" in printed
    assert "word error rate    0.0000" in printed
    texts = pd.read_csv("out/labels.csv")["text"].tolist()
    assert texts == ["Hi", "'=she said no and laughed", "One more time, please."]
    assert pd.read_json("train.jsonl", lines=True)["text"][1] == SAID[3][2]
