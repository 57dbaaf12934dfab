"""Spans and boxes, in each tool's layout. The files are made here, after the tools' own sources."""

import json
import zipfile

import pandas as pd
import pytest

import crowd_models as cm

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
TEXT = "🚀 Ada met Bo, in Rome."
ADA = "ann", "Ada", "PER"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def saved(folder):
    def save(name, *records):
        path = folder / name
        path.parent.mkdir(exist_ok=True)
        lines = [each if isinstance(each, str) else json.dumps(each) + "\n" for each in records]
        path.write_bytes("".join(lines).encode())
        return path

    return save


def quotes(data):
    """Each row's worker, the text that it covers, and its label; or only the worker."""
    texts = dict(zip(data.items, data.texts, strict=True))
    return [
        (worker,) if pd.isna(label) else (worker, texts[item][start:end], label)
        for item, worker, start, end, label in data.to_frame().itertuples(index=False)
    ]


def rows(data):
    return [row.dropna().tolist() for _, row in data.to_frame().astype(object).iterrows()]


def task(data, **results):
    annotations = [
        {"id": n, "completed_by": who, "result": result or [], "was_cancelled": result is None}
        for n, (who, result) in enumerate(results.items())
    ]
    return {"id": 1, "data": data, "annotations": annotations}


def span(start, end, text, name="ner"):
    value = {"start": start, "end": end, "text": text, "labels": ["PER"]}
    return {"from_name": name, "to_name": "t", "type": "labels", "value": value}


def test_label_studio_spans_in_characters_or_units(saved):
    results = {"ann": [span(2, 5, "Ada")], "bo": [span(3, 7, "Ada ")], "cy": [], "di": None}
    path = saved("a.json", [task({"source": "news", "body": TEXT}, **results)])
    data = cm.read(path, answers="spans")
    assert quotes(data) == [ADA, ("bo", "Ada", "PER"), ("cy",)]
    assert data.account.left_out == {"cancelled": 1}


def test_label_studio_offsets_that_miss_their_text_are_refused(saved):
    path = saved("a.json", [task({"text": TEXT}, ann=[span(0, 3, "Ada")])])
    with pytest.raises(cm.InputError, match=r"do not cover.* row 1"):
        cm.read(path, answers="spans")


def test_label_studio_questions_and_gold(saved):
    given = task({"text": TEXT}, ann=[span(2, 5, "Ada"), span(10, 12, "Bo", "other")], bo=[])
    given["annotations"][0]["ground_truth"] = True
    with pytest.raises(cm.InputError, match="several questions"):
        cm.read(saved("a.json", [given]), answers="spans")
    data = cm.read("a.json", answers="spans", label="ner")
    assert quotes(data) == [ADA, ("bo",)]
    assert data.gold.to_numpy().tolist() == [[1, 2, 5, "PER"]]
    given["annotations"][0]["import_id"] = 3
    assert cm.read(saved("a.json", [given]), answers="spans", label="ner").gold.empty
    assert len(cm.read("a.json", answers="spans", label="ner", gold="ground_truth").gold) == 1


def test_label_studio_csv():
    cells = [json.dumps([span(2, 5, "Ada")["value"]]), None]
    table = {"id": 1, "annotator": ["ann", "bo"], "annotation_id": [1, 2], "lead_time": 3.0}
    pd.DataFrame(table | {"text": TEXT, "label": cells}).to_csv("a.csv", index=False)
    assert quotes(cm.read("a.csv", answers="spans")) == [ADA, ("bo",)]


def test_label_studio_boxes_are_in_percent_and_turn_about_their_corner(saved):
    def box(rotation):
        value = {"x": 50, "y": 10, "width": 10, "height": 40, "rotation": rotation}
        size = {"original_width": 200, "original_height": 100}
        return [size | {"from_name": "q", "value": value | {"rectanglelabels": ["cat"]}}]

    data = cm.read(
        saved("a.json", [task({"image": "a.png"}, ann=box(0), bo=box(90))]), answers="boxes"
    )
    edges = data.to_frame().iloc[:, 2:6].round(6).to_numpy().tolist()
    assert edges == [[100, 10, 120, 50], [60, 10, 100, 30]]


def prodigy(who, answer="accept", **fields):
    hashes = {"_input_hash": 5, "_task_hash": len(str(fields)), "_annotator_id": who}
    return hashes | {"answer": answer} | fields


def test_prodigy_joins_on_the_input_and_keeps_the_last_answer(saved):
    ada = {"start": 2, "end": 5, "token_start": 1, "token_end": 1, "label": "PER"}
    records = [
        prodigy("ann", text=TEXT, spans=[ada], _timestamp=20),
        prodigy("ann", text=TEXT, spans=[], _timestamp=9),
        prodigy("bo", text=TEXT),
        prodigy("cy", "ignore", text=TEXT),
    ]
    data = cm.read(saved("a.jsonl", *records), answers="spans")
    assert quotes(data) == [ADA, ("bo",)] and len(data.items) == 1
    assert sum(data.account.left_out.values()) == 2


def test_prodigy_boxes(saved):
    box = {"label": "cat", "type": "rect", "points": [[5, 6], [5, 20], [30, 20], [30, 6]]}
    path = saved("a.jsonl", prodigy("ann", spans=[box], width=40, height=40), prodigy("bo"))
    assert rows(cm.read(path, answers="boxes")) == [[5, "ann", 5, 6, 30, 20, "cat"], [5, "bo"]]


@pytest.mark.parametrize("flat", [False, True])
def test_argilla_counts_units(flat, saved):
    values = [[{"label": "PER", "start": 3, "end": 6}], []]
    responses = [{"value": v, "user_id": u} for v, u in zip(values, ["ann", "bo"], strict=True)]
    record = {"id": "a", "fields": {"text": TEXT}, "responses": {"ner": responses}}
    if flat:
        record = {"id": "a", "text": TEXT, "ner.responses": [*values, []]}
        record["ner.responses.users"] = ["ann", "bo", "cy"]
        record["ner.responses.status"] = ["submitted", "submitted", "draft"]
    assert quotes(cm.read(saved("a.json", [record]), answers="spans")) == [ADA, ("bo",)]


@pytest.mark.parametrize(
    ("name", "marks"),
    [
        ("label", [[3, 6, "PER"]]),
        ("entities", [{"label": "PER", "start_offset": 3, "end_offset": 6}]),
    ],
)
def test_doccano_counts_units_and_lists_what_nobody_saw(name, marks):
    with zipfile.ZipFile("a.zip", "w") as archive:
        for who, given in {"ann": marks, "bo": []}.items():
            archive.writestr(f"{who}.jsonl", json.dumps({"id": 1, "text": TEXT, name: given}))
    data = cm.read("a.zip", answers="spans")
    assert quotes(data) == [ADA] and "missing=[]" in str(data.account)
    assert quotes(cm.read("a.zip", answers="spans", missing=[])) == [ADA, ("bo",)]


def test_doccano_boxes(saved):
    box = {"uuid": "u", "x": 5, "y": 6, "width": 10, "height": 20, "label": "cat"}
    path = saved("ann.jsonl", {"id": 1, "filename": "a.png", "bbox": [box]})
    assert rows(cm.read(path, answers="boxes")) == [[1, "ann", 5, 6, 15, 26, "cat"]]


def test_brat_keeps_line_ends_and_joins_what_a_line_broke(saved, folder):
    for who in "ann", "bo":
        saved(f"{who}/d.txt", "Hi\r\nNew\r\nYork and Ada")
    saved("ann/d.ann", "T1\tLOC 4 7;9 13\tNew York\nT2\tPER 18 21\tAda\nR1\tIn Arg1:T2 Arg2:T1\n")
    saved("bo/d.ann", "")
    assert quotes(cm.read(folder, answers="spans")) == [("ann", "New\r\nYork", "LOC"), ADA, ("bo",)]
    saved("bo/d.ann", "T1\tPER 17 20\tAda\n")
    with pytest.raises(cm.InputError, match=r"Line 1 of .*bo.* quotes 'Ada'"):
        cm.read(folder, answers="spans")


@pytest.mark.parametrize(
    "tags", ["B-A I-A B-A O", "I-A I-A B-A O", "B-A L-A U-A O", "B-A E-A S-A O"]
)
def test_conll_schemes_and_files_with_different_sentences(tags, saved, folder):
    lines = [f"{word} NN B-NP {tag}\n" for word, tag in zip("abc#", tags.split(), strict=True)]
    saved("ann.txt", "-DOCSTART- -X- O O\n\n", "x NN B-NP O\n\n", *lines)
    saved("bo.txt", *(f"{word} O\n" for word in "abc#"))
    data = cm.read(folder, answers="spans")
    assert quotes(data) == [("ann",), ("ann", "a b", "A"), ("ann", "c", "A"), ("bo",)]
    assert data.texts.tolist() == ["x", "a b c #"]


def test_conll_files_that_share_nothing_are_one_workers_documents(saved, folder):
    saved("ann/a.conll", "Ada B-PER\n")
    saved("ann/b.conll", "Hi O\n")
    data = cm.read(folder / "ann", answers="spans")
    assert quotes(data) == [ADA, ("ann",)] and data.items.tolist() == ["a:0", "b:0"]


def test_conll_with_a_column_for_each_worker(saved):
    path = saved("a.conll", "Ada\tB-PER\t?\tO\nleft\tO\t?\tO\n")
    assert quotes(cm.read(path, answers="spans")) == [(0, "Ada", "PER"), (2,)]


def coco(image_id, boxes, **image):
    return {
        "images": [{"id": image_id, "file_name": "a.png", "width": 50, "height": 50} | image],
        "annotations": [
            {"image_id": image_id, "category_id": image_id, "bbox": [5, 6, 10, 20]} | box
            for box in boxes
        ],
        "categories": [{"id": image_id, "name": "cat"}],
    }


def test_coco_by_file_or_by_field(saved):
    files = [saved("ann.json", coco(1, [{}])), saved("bo.json", coco(7, [{"iscrowd": 1}]))]
    one = saved("all.json", coco(1, [{"rater_id": "ann"}], rater_list=["ann", "bo"]))
    for paths in files, one:
        found = rows(cm.read(paths, answers="boxes"))
        assert found == [["a.png", "ann", 5, 6, 15, 26, "cat"], ["a.png", "bo"]]
    with pytest.raises(cm.InputError, match=r"outside its image.*bad.json"):
        cm.read(saved("bad.json", coco(1, [{"bbox": [45, 0, 10, 10]}])), answers="boxes")


def test_a_table_whose_text_is_each_spans_own(saved):
    header = "doc,annotator,start,end,entity,text\n"
    path = saved("a.csv", header, "1,ann,20,23,PER,Ada\n", "1,bo,NA,NA,NA,\n")
    assert rows(cm.read(path, answers="spans")) == [[1, "ann", 20, 23, "PER"], [1, "bo"]]


def test_boxes_are_not_taken_for_repeated_votes(saved):
    path = saved("a.csv", "item,worker,x1,y1,x2,y2,label\n", "1,a,0,0,5,5,cat\n1,a,7,7,9,9,dog\n")
    with pytest.raises(cm.InputError, match="the answers are boxes"):
        cm.read(path)
    assert len(cm.read(path, answers="boxes").to_frame()) == 2


def agreed(*spans):
    table = [(0, worker, *each) for worker in range(3) for each in spans] + [(1, 0, *[None] * 3)]
    frame = pd.DataFrame(table, columns=["item", "worker", "start", "end", "label"])
    return cm.aggregate(cm.Spans.from_long(frame, text={0: TEXT, 1: "No, none."}))


def test_spans_are_written_with_offsets_or_tags(folder):
    fit = agreed((2, 9, "A b"), (10, 12, "PER"))
    cm.write(fit, "a.jsonl")
    first, second = map(json.loads, (folder / "a.jsonl").read_text("utf-8").splitlines())
    assert [first["text"][s["start"] : s["end"]] for s in first["spans"]] == ["Ada met", "Bo"]
    assert second == {"id": 1, "text": "No, none.", "spans": []}
    cm.write(fit, "a.conll")
    written = (folder / "a.conll").read_text("utf-8").replace("\t", "/").split("\n")
    assert " ".join(written) == (
        "🚀/O Ada/B-A_b met/I-A_b Bo/B-PER ,/O in/O Rome/O ./O  No/O ,/O none/O ./O  "
    )


def test_what_a_format_cannot_hold_is_refused(folder):
    fit = agreed((2, 9, "A"), (2, 5, "B"))
    for name, fault in ("a.conll", "overlap"), ("a.json", "must end in"):
        with pytest.raises(cm.InputError, match=fault):
            cm.write(fit, name)
    assert not list(folder.iterdir())
