import json
import zipfile

import pandas as pd
import pytest

import crowd_models as cm

MTURK = """\
HITId,AssignmentId,WorkerId,AssignmentStatus,Input.x,Answer.pet,Answer.tags,Approve,Reject
H1,A1,W1,Approved,"a, b",cat,red|big
H1,A2,W2,Submitted,"a, b",dog,big
H2,A3,W3,Rejected,c,cat,red
H2,A4,W1,Approved,c,dog,red,x,
"""


def test_mturk(file, triples):
    path = file(MTURK)
    with pytest.raises(
        ValueError, match=r"several questions.*--label.*'Answer.pet', 'Answer.tags'"
    ):
        cm.read(path)
    data = cm.read(path, label="pet")
    assert triples(data) == [("H1", "W1", "cat"), ("H1", "W2", "dog"), ("H2", "W1", "dog")]
    assert data.account.left_out == {"rejected": 1, "answers to other questions": 4}
    with pytest.raises(ValueError, match="several tags"):
        cm.read(path, label="Answer.tags")
    assert list(cm.read(path, label="tags", tag="red").codes.label) == [1, 0, 1]


def test_mturk_without_a_status_and_downloaded_twice(file):
    text = "HITId,AssignmentId,WorkerId,Answer.q\nH1,A1,W1,a\nH1,A2,W2,b\n"
    data = cm.read([file(text, "monday.csv"), file(text + "H2,A3,W1,a\n", "tuesday.csv")])
    assert (data.n_votes, data.account.left_out) == (3, {"exported twice": 2})


def annotation(id, who, *choices, question="pet", **fields):
    result = [{"from_name": question, "type": "choices", "value": {"choices": list(choices)}}]
    return {"id": id, "completed_by": who, "result": result if choices else [], **fields}


def task(id, text, *annotations, **fields):
    return {"id": id, "data": {"text": text}, "annotations": list(annotations), **fields}


def test_label_studio_json(file, triples):
    first = task(1, "a", annotation(1, 5, "cat"), annotation(2, {"id": 6, "email": "e"}, "dog"))
    second = task(
        2,
        "b",
        annotation(3, 5, was_cancelled=True),
        annotation(4, 6, "cat", last_action="rejected"),
        annotation(5, 7, "dog", ground_truth=True),
        drafts=[annotation(6, 5, "cat")],
        predictions=[annotation(7, None, "cat")],
    )
    data = cm.read(file([first, second, first, task(3, "c")], "export.json"))
    assert triples(data) == [(1, 5, "cat"), (1, 6, "dog"), (2, 7, "dog")]
    assert (list(data.items), data.gold.to_dict()) == ([1, 2, 3], {2: "dog"})
    ones = dict.fromkeys(["cancelled", "rejected", "drafts", "predictions"], 1)
    assert data.account.left_out == ones | {"exported twice": 2}


def test_label_studio_questions_tags_and_damage(file):
    tasks = [task(1, "a", annotation(1, 5, "x", "y", question="tags"), annotation(2, 6, "cat"))]
    with pytest.raises(ValueError, match="'tags', 'pet'"):
        cm.read(path := file(tasks, "export.json"))
    with pytest.raises(ValueError, match="several tags"):
        cm.read(path, label="tags")
    with pytest.raises(ValueError, match="row 2, a field is missing"):
        cm.read(file([*tasks, task(2, "b", "oops")], "export.json"))


@pytest.mark.parametrize("ids", [(11, 12), (2, 1)])
def test_label_studio_projects_join_on_a_data_field(file, triples, ids):
    ann = [task(1, "a", annotation(1, 1, "cat")), task(2, "b", annotation(2, 1, "dog"))]
    bo = [task(ids[0], "a", annotation(1, 1, "cat")), task(ids[1], "b", annotation(2, 1, "cat"))]
    paths = [file(ann, "ann.json"), file(bo, "bo.json")]
    with pytest.raises(ValueError, match=r"--item.*'text'"):
        cm.read(paths)
    data = cm.read(paths, item="text", worker="filename")
    assert triples(data)[2:] == [("b", "ann", "dog"), ("b", "bo", "cat")]
    assert list(cm.read(paths, item="data.text", worker="filename").items) == ["a", "b"]


def test_label_studio_csv(file, triples):
    text = (
        "annotation_id,annotator,id,lead_time,pet,text\n1,5,1,2.5,cat,a\n2,6,1,1.5,dog,a\n,,2,,,b\n"
    )
    data = cm.read(file(text))
    assert (triples(data), list(data.items)) == ([(1, 5, "cat"), (1, 6, "dog")], [1, 2])
    assert data.account.left_out == {"tasks that nobody has labelled": 1}
    several = file(text + '3,5,3,1,"{""choices"":[""cat"",""dog""]}",c\n')
    with pytest.raises(ValueError, match="several tags"):
        cm.read(several)
    assert list(cm.read(several, tag="dog").codes.label) == [0, 1, 1]


def test_toloka(file, triples):
    header = "INPUT:image\tOUTPUT:pet\tGOLDEN:pet\tASSIGNMENT:assignment_id\tASSIGNMENT:worker_id"
    first = f"{header}\na.png\tcat\tcat\tp1\tw1\nb.png\tdog\t\tp1\tw1\n\t\t\t\t\n"
    statuses = ["APPROVED", "REJECTED", "SKIPPED", "EXPIRED"]
    rows = "".join(f"b.png\tcat\t\tp{i + 2}\tw{i + 2}\t{s}\n" for i, s in enumerate(statuses))
    data = cm.read([file(first, "1.tsv"), file(f"{header}\tASSIGNMENT:status\n{rows}", "2.tsv")])
    assert triples(data) == [("a.png", "w1", "cat"), ("b.png", "w1", "dog"), ("b.png", "w2", "cat")]
    assert data.gold.to_dict() == {"a.png": "cat"}
    assert data.account.left_out == {"blank rows": 1, "rejected": 1, "skipped": 1, "expired": 1}


def test_toloka_prefers_the_task_id(file):
    header = "INPUT:x\tOUTPUT:y\tGOLDEN:y\tASSIGNMENT:task_id\tASSIGNMENT:worker_id\n"
    data = cm.read(file(header + "same\ta\t\tt1\tw\nsame\tb\t\tt2\tw\n", "pool.tsv"))
    assert (list(data.items), len(data.gold)) == (["t1", "t2"], 0)


def test_appen(file, triples):
    text = """_unit_id,_id,_tainted,_worker_id,pet,pet_gold,text,text_gold
1,1,false,10,cat,cat,a,
1,2,false,11,dog,cat,a,
2,3,true,12,cat,,b,
2,4,false,10,dog,"cat
dog",b,
"""
    data = cm.read(file(text), format="CrowdFlower")
    assert triples(data) == [(1, 10, "cat"), (1, 11, "dog"), (2, 10, "dog")]
    assert (data.gold.to_dict(), data.account.left_out) == ({1: "cat"}, {"tainted": 1})


def test_prodigy_choice(file, triples):
    rows = [("ann", ["cat"], "accept"), ("bo", ["dog"], "accept"), ("cy", [], "ignore")]
    records = [
        {"_task_hash": -5, "_annotator_id": who, "accept": accept, "answer": answer}
        for who, accept, answer in rows
    ]
    data = cm.read(file(records, "db.jsonl"))
    assert triples(data) == [(-5, "ann", "cat"), (-5, "bo", "dog")]
    assert data.account.left_out == {"ignored": 1}


def test_prodigy_binary_without_annotators(file, triples):
    record = {"_task_hash": 1, "label": "PET", "answer": "accept"}
    paths = [file([record], "ann.jsonl"), file([record | {"answer": "reject"}], "bo.jsonl")]
    assert triples(cm.read(paths)) == [(1, "ann", "accept"), (1, "bo", "reject")]
    with pytest.raises(ValueError, match="'PET', 'WILD'"):
        cm.read([*paths, file([record | {"label": "WILD"}], "cy.jsonl")])


@pytest.mark.parametrize("form", ["nested", "flat", "parquet"])
def test_argilla(file, triples, tmp_path, form):
    values, users, statuses = (
        ["cat", "dog", "cat"],
        ["u1", "u2", "u3"],
        ["submitted"] * 2 + ["draft"],
    )
    if form == "nested":
        given = zip(values, users, statuses, strict=True)
        responses = {"pet": [{"value": v, "user_id": u, "status": s} for v, u, s in given]}
        record = {"responses": responses, "suggestions": {"pet": {"value": "fish"}}}
    else:
        record = {"pet.responses": values, "pet.responses.users": users, "pet.suggestion": "fish"}
        record["pet.responses.status"] = statuses
    path = file([{"id": "r1", **record}, {"id": "r2"}], "records.json")
    if form == "parquet":
        pd.read_json(path).to_parquet(path := tmp_path / "records.parquet")
    data = cm.read(path)
    assert triples(data) == [("r1", "u1", "cat"), ("r1", "u2", "dog")]
    assert (len(data.items), data.account.left_out) == (2, {"not submitted (draft)": 1})


def test_zooniverse(file, triples):
    rows = [
        (
            1,
            "ann",
            3,
            "2020-01-02 UTC",
            [{"task": "T0", "value": "cat"}, {"task": "T1", "value": "big"}],
        ),
        (2, "ann", 3, "2020-01-01 UTC", [{"task": "T0", "value": "dog"}]),
        (3, "not-logged-in-1", None, "2020-01-03 UTC", [{"task": "T0", "value": ["cat"]}]),
    ]
    frame = pd.DataFrame(
        rows, columns=["classification_id", "user_name", "user_id", "created_at", "annotations"]
    )
    path = file(
        frame.assign(annotations=frame["annotations"].map(json.dumps), subject_ids=9).to_csv(
            index=False
        )
    )
    with pytest.raises(ValueError, match="'T0', 'T1'"):
        cm.read(path)
    assert cm.read(path, label="T0").account.repeats == 1
    first = cm.read(path, label="T0", repeats="first")
    assert triples(first) == [(9, "ann", "dog"), (9, "not-logged-in-1", "cat")]


def doccano(path, **labels):
    with zipfile.ZipFile(path, "w") as archive:
        for user, given in labels.items():
            records = [{"id": i, "text": "t", "label": label} for i, label in enumerate(given, 1)]
            archive.writestr(f"{user}.jsonl", "\n".join(map(json.dumps, records)))
        archive.writestr("__MACOSX/._ann.jsonl", b"\0\5\26")
    return path


def test_doccano(tmp_path, triples):
    data = cm.read(doccano(tmp_path / "a.zip", ann=[["cat"], []], bo=[["dog"], []], idle=[[], []]))
    assert triples(data) == [(1, "ann", "cat"), (1, "bo", "dog")]
    assert (list(data.items), list(data.workers)) == ([1, 2], ["ann", "bo", "idle"])
    with pytest.raises(ValueError, match=r"all\.jsonl.*which worker"):
        cm.read(doccano(tmp_path / "b.zip", all=[["cat"], ["dog"]]))


def test_a_wrong_format_is_refused(file):
    with pytest.raises(ValueError, match="not an export of toloka"):
        cm.read(file(MTURK), format="toloka")
    with pytest.raises(ValueError, match="must be one of 'long'"):
        cm.read(file(MTURK), format="turk")


def test_a_question_by_its_position_as_the_command_line_gives_it(file):
    assert list(cm.read(file(MTURK), label="5").classes) == ["cat", "dog"]


def test_work_rejected_between_two_downloads_is_left_out(file):
    paths = [file(MTURK, "monday.csv"), file(MTURK.replace("Submitted", "Rejected"), "friday.csv")]
    for order in paths, paths[::-1]:
        data = cm.read(order, label="pet")
        assert (data.n_votes, data.account.left_out["rejected"]) == (2, 2)


def test_answers_without_ids_of_their_own_count_once_too(file, tmp_path):
    prodigy = [
        {"_task_hash": 1, "_annotator_id": who, "_timestamp": 9, "answer": answer}
        for who, answer in [("ann", "accept"), ("bo", "reject")]
    ]
    given = [{"value": "cat", "user_id": "ann"}, {"value": "dog", "user_id": "bo"}]
    argilla = [
        {"id": "r", "responses": {"pet": [given[0], given[1] | {"status": status}]}}
        for status in ("draft", "submitted")
    ]
    for paths in (
        [file(prodigy[:n], f"prodigy{n}.jsonl") for n in (1, 2)],
        [file([record], f"argilla{n}.json") for n, record in enumerate(argilla)],
        [doccano(tmp_path / f"{len(bo)}.zip", ann=[["cat"]], bo=[bo]) for bo in ([], ["dog"])],
    ):
        data = cm.read(paths)
        assert (data.n_votes, data.account.left_out["exported twice"]) == (2, 1)


@pytest.mark.parametrize("name", ["export.csv", "export.json"])
def test_label_studio_flat_ratings(file, name):
    rows = [
        {"annotation_id": n, "annotator": n, "id": 1, "lead_time": 1, "stars": [{"rating": n}]}
        for n in (2, 5)
    ]
    flat = pd.DataFrame([row | {"stars": json.dumps(row["stars"])} for row in rows])
    data = cm.read(file(rows if name.endswith("json") else flat.to_csv(index=False), name))
    assert list(data.classes) == [2, 5]


def test_zooniverse_workflows_in_separate_files_ask_separate_questions(file):
    row = '{},{},9,"[{{""task"":""T0"",""value"":""{}""}}]"\n'
    header = "workflow_id,user_name,subject_ids,annotations\n"
    paths = [
        file(header + row.format(n, "ann", "yes") + row.format(n, "bo", "no"), f"{n}.csv")
        for n in (5, 6)
    ]
    with pytest.raises(ValueError, match="'5/T0', '6/T0'"):
        cm.read(paths)
    assert cm.read(paths, label="6/T0").n_votes == cm.read(paths[0], label="T0").n_votes == 2


def batch(file, **columns):
    """Two workers on each of two HITs. ``I_`` and ``A_`` stand for ``Input.`` and ``Answer.``."""
    frame = pd.DataFrame(
        {"HITId": list("hhii"), "WorkerId": list("vwvw"), "AssignmentId": range(4)}
    )
    frame = frame.assign(**{name: list(cells) for name, cells in columns.items()})
    frame.columns = frame.columns.str.replace("I_", "Input.").str.replace("A_", "Answer.")
    return file(frame.rename(columns=lambda name: name.replace("__", ".")).to_csv(index=False))


def test_mturk_pages_with_gold_a_comment_and_an_empty_place(file, triples):
    inputs = {
        "I_gold0": "xxyy",
        "I_gold1": ["y", "y", "", ""],
        "I_url0": "aabb",
        "I_url1": ["c", "c", "", ""],
    }
    path = batch(file, **inputs, A_pet1="xyyy", A_pet2="yyxx", A_comment=["hi", "{}", "", ""])
    with pytest.raises(ValueError, match=r"'Answer.pet', 'Answer.comment'"):
        cm.read(path)
    data = cm.read(path, label="pet", gold="Input.gold")
    assert "".join(label for *_, label in triples(data)) == "xyyyyy"
    assert data.gold.to_dict() == {"a": "x", "b": "y", "c": "y"}
    assert data.account.left_out == {"answers in a place that shows no item": 2}
    with pytest.raises(ValueError, match="no worker in row 3"):
        cm.read(file(path.read_text().replace("h,w", "h,")), label="pet")


def test_mturk_pages_that_are_ambiguous(file):
    path = batch(file, I_query="ppqq", I_doc1="aaaa", I_doc2="bbbb", A_ok1="xyxy", A_ok2="xxyy")
    with pytest.raises(ValueError, match=r"'Input.doc,Input.query'"):
        cm.read(path)
    assert len(cm.read(path, item="Input.doc,Input.query").items) == 4
    pair = batch(file, I_text1="aabb", I_text2="ccdd", A_q1="xyxy", A_q2="xxyy")
    with pytest.raises(ValueError, match="several questions"):
        cm.read(pair)
    assert len(cm.read(pair, label="q").items) == 4


def test_mturk_boxes(file):
    yes, no = [True, False] * 2, [False, True] * 2
    radios = {"A_cat1__on": yes, "A_dog1__on": no, "A_cat2__on": no, "A_dog2__on": yes}
    data = cm.read(batch(file, I_url1="aabb", I_url2="ccdd", **radios))
    assert list(data.to_frame()["label"][[0, 1, 4]]) == ["cat", "dog", "dog"]
    boxes = batch(file, A_cat__on=yes, A_dog__on=no, A_big__on=yes)
    with pytest.raises(ValueError, match="several questions"):
        cm.read(boxes)
    assert list(cm.read(boxes, label="cat,dog").classes) == ["cat", "dog"]
    assert list(cm.read(boxes, answers="tags").to_frame()["label"][:2]) == [
        ("big", "cat"),
        ("dog",),
    ]


def test_mturk_work_marked_for_rejection(file):
    data = cm.read(batch(file, A_pet="xyxy", Reject=["", "", "careless", ""]))
    assert data.account.left_out == {"rejected": 1}


def test_toloka_pages(file, triples):
    text = "INPUT:a1\tINPUT:a2\tOUTPUT:y1\tOUTPUT:y2\tGOLDEN:y1\tGOLDEN:y2\tASSIGNMENT:worker_id\n"
    data = cm.read(file(text + "p\tq\tcat\tdog\t\tdog\tw\n", "pool.tsv"))
    assert (triples(data), data.gold.to_dict()) == (
        [("p", "w", "cat"), ("q", "w", "dog")],
        {"q": "dog"},
    )


def test_label_studio_choices_come_before_other_controls_and_can_be_about_one_region(file):
    def answer(who, choice):
        values = {"pet": {"start": 1, "end": 4, "choices": [choice]}, "n": {"number": who}}
        values["kind"] = {"taxonomy": [["animal", choice]]}
        return {
            "completed_by": who,
            "result": [{"from_name": n, "value": v} for n, v in values.items()],
        }

    path = file([task(1, "a", answer(5, "cat"), answer(6, "dog"))], "export.json")
    assert list(cm.read(path).classes) == ["cat", "dog"]
    assert list(cm.read(path, label="kind").classes) == ["animal > cat", "animal > dog"]


def test_prodigy_sessions_that_are_only_times_are_not_workers(file):
    def day(n, answer):
        return {"_task_hash": n, "_session_id": f"2026-01-0{n}_10-00-00", "answer": answer}

    paths = [file([day(1, "accept"), day(2, "reject")], f"{who}.jsonl") for who in ("ann", "bo")]
    assert list(cm.read(paths).workers) == ["ann", "bo"]


def test_label_studio_csv_cannot_show_what_a_choice_beside_spans_is_about(file):
    frame = pd.DataFrame({"annotation_id": [1, 2], "annotator": [5, 6], "id": 1, "lead_time": 1})
    frame["ner"] = [json.dumps([{"start": n, "end": 9, "labels": ["X"]}]) for n in (1, 2)]
    path = file(frame.assign(pet=["cat", "dog"]).to_csv(index=False))
    with pytest.raises(ValueError, match="several questions"):
        cm.read(path)
    with pytest.raises(ValueError, match="a span or a region"):
        cm.read(path, label="ner")
    assert "spans or regions in 'ner'" in str(cm.read(path, label="pet").account)
