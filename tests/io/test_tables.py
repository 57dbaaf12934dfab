import bz2
import gzip
import lzma
import zipfile

import pandas as pd
import pytest

import crowd_models as cm
from crowd_models.io import files, tables
from crowd_models.io.item_files import read_truth

LONG = "item,worker,label\n1,José,Cat\n1,bo,Dog\n2,José,Dog\n2,bo,Dog\n10,bo,Cat\n"
WIDE = "item,José,bo\n1,Cat,Dog\n2,Dog,Dog\n10,,Cat\n"
VOTES = [
    (1, "José", "Cat"),
    (1, "bo", "Dog"),
    (2, "José", "Dog"),
    (2, "bo", "Dog"),
    (10, "bo", "Cat"),
]
SAVINGS = {
    "clean": lambda t: t,
    "semicolons": lambda t: t.replace(",", ";"),
    "tabs": lambda t: t.replace(",", "\t"),
    "bom and crlf": lambda t: "\ufeff" + t.replace("\n", "\r\n"),
    "cr": lambda t: t.replace("\n", "\r"),
    "blank rows": lambda t: "\n" + t.replace("\n2,", "\n\n,,\n  \n2,", 1) + ",,\n\n",
    "title": lambda t: "Votes, March\n\n" + t,
    "padded title": lambda t: "Votes,,\nBy:,Ann,\n,,\n" + t,
    "sep line": lambda t: "sep=;\n" + t.replace(",", ";"),
    "header case": lambda t: t.replace("item", " Item ID").replace("label", "LABEL "),
    "spaces": lambda t: t.replace(",", ", "),
    "trailing separator": lambda t: t.replace("\n", ",\n"),
    "quotes": lambda t: "\n".join('"' + r.replace(",", '","') + '"' for r in t.splitlines()),
    "decomposed accents": lambda t: t.replace("é", "e\u0301", 1),
    "ids saved as floats": lambda t: "".join(
        r.replace(",", ".0,", r[0].isdigit()) for r in t.splitlines(keepends=True)
    ),
    "header again": lambda t: t.replace("\n10,", "\n" + t.splitlines()[0] + "\n10,"),
    "joined with its bom": lambda t: t.replace("\n10,", "\n\ufeff" + t.splitlines()[0] + "\n10,"),
    "joined with row numbers": lambda t: "".join(
        f"{n or ''},{r}\n" + f",{t.splitlines()[0]}\n" * (n == 1)
        for n, r in enumerate(t.splitlines())
    ),
}


@pytest.mark.parametrize("saving", SAVINGS)
@pytest.mark.parametrize("text", [LONG, WIDE], ids=["long", "wide"])
def test_a_file_reads_the_same_however_it_was_saved(file, triples, text, saving):
    data = cm.read(file(SAVINGS[saving](text)))
    assert triples(data) == VOTES
    assert (len(data.items), len(data.workers)) == (3, 2)


@pytest.mark.parametrize(("opening", "cause"), [('"', "opens in row 3"), ("", "limit, 4 MiB")])
def test_a_cell_that_runs_on_for_megabytes_is_explained(file, opening, cause):
    with pytest.raises(ValueError, match=cause):
        cm.read(file(f"item,worker,label\n1,a,cat\n2,a,{opening}{'x' * 2**24}\n3,a,dog\n"))


@pytest.mark.parametrize(("packer", "suffix"), [(gzip, "gz"), (bz2, "bz2"), (lzma, "xz")])
def test_packed_files(file, triples, monkeypatch, packer, suffix):
    packed = packer.compress(LONG.encode())
    path = file(packed, f"votes.csv.{suffix}")
    assert triples(cm.read(path)) == VOTES
    with pytest.raises(ValueError, match="damaged"):
        cm.read(file(packed[:-20], f"cut.csv.{suffix}"))
    monkeypatch.setattr(files, "MAX_UNPACKED", 10)
    with pytest.raises(ValueError, match="more than the limit"):
        cm.read(path)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-8"])
def test_a_wrong_byte_far_into_a_file_is_refused(file, encoding):
    path = file(
        "item,worker,label\n" + "an item,someone,cat\n" * 300_000 + "x,Zoë,dog\n", encoding="cp1252"
    )
    with pytest.raises(ValueError, match="--encoding"):
        cm.read(path, encoding=encoding)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_another_encoding_needs_the_option(file, triples, encoding):
    path = file(LONG, encoding=encoding)
    with pytest.raises(ValueError, match="--encoding"):
        cm.read(path)
    assert triples(cm.read(path, encoding=encoding)) == VOTES


@pytest.mark.parametrize("text", [LONG, WIDE], ids=["long", "wide"])
@pytest.mark.parametrize("suffix", ["parquet", "jsonl", "json", "xlsx"])
def test_other_kinds_of_file(file, triples, tmp_path, text, suffix):
    frame, path = pd.read_csv(file(text)), tmp_path / f"votes.{suffix}"
    if suffix == "parquet":
        frame.set_index("item").to_parquet(path)
    elif suffix == "xlsx":
        frame.to_excel(path, index=False, startrow=2, startcol=1)
    else:
        frame.to_json(path, orient="records", lines=suffix == "jsonl")
    assert triples(cm.read(path)) == VOTES


def test_a_workbook_with_two_tables_needs_a_sheet(file, triples, tmp_path):
    with pd.ExcelWriter(path := tmp_path / "votes.xlsx") as book:
        pd.read_csv(file(LONG)).head(2).to_excel(book, sheet_name="pilot", index=False)
        pd.read_csv(file(LONG)).to_excel(book, sheet_name="main", index=False)
    with pytest.raises(ValueError, match=r"--sheet.*'pilot', 'main'"):
        cm.read(path)
    assert triples(cm.read(path, sheet="main")) == VOTES


@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        ("Cat,cat ,CAT,Cat,dog", ["Cat", "dog"]),
        ("10,2,1", [1, 2, 10]),
        ("1,1.0,2.0", [1, 2]),
        ("1.000e+00,2.000e+00", [1, 2]),
        ("-2,2,−1,+1", [-2, -1, 1, 2]),
        ("0.5,1,1.5", [0.5, 1.0, 1.5]),
        ("TRUE,False,true", [False, True]),
        ("task,label,None,N/A", ["N/A", "None", "label", "task"]),
        ("01,1,1.1,1.10", ["1", "01", "1.1", "1.10"]),
    ],
)
def test_classes(file, labels, classes):
    rows = [f"{i},w,{label}" for i, label in enumerate(labels.split(","))]
    found = cm.read(file("\n".join(["item,worker,label", *rows]))).classes.tolist()
    assert found == classes
    assert type(found[0]) is type(classes[0])


def test_na_is_no_vote_unless_told_otherwise(file):
    path = file('"","a","b"\n"1","EU",NA\n"2","EU","AS"\n"3",NA,NA\n"4","AS","-"\n')
    data = cm.read(path)
    assert (data.n_votes, list(data.items)) == (5, [1, 2, 3, 4])
    assert "Took 'NA' to mean no vote" in str(data.account)
    assert list(cm.read(path, missing=["-"]).classes) == ["AS", "EU", "NA"]
    assert cm.read(path, classes=["NA", "EU", "AS", "-"]).n_votes == 8


@pytest.mark.parametrize(
    "ids",
    [["7", "007"], ["12345678901234567890", "12345678901234567891"], ["16", "0x10"], ["0", "-0"]],
)
def test_ids_stay_as_they_came(file, ids):
    data = cm.read(file(f"item,worker,label\n{ids[0]},NA,a\n{ids[1]},null,b\n"))
    assert (set(data.items), list(data.workers)) == (set(ids), ["NA", "null"])


def test_an_id_that_may_be_a_gap_is_pointed_out(file):
    data = cm.read(file(LONG.replace("\n2,", "\n#N/A,")))
    assert "Took '#N/A' for the id of one item" in str(data.account)


def test_the_account_adds_up(file):
    data = cm.read(file(LONG + "\n3,cy,\n1,bo,Cat\n4,bo\n"), repeats="first")
    account = data.account
    assert (account.rows_read, account.votes_kept) == (9, 5)
    assert sorted(account.left_out.values()) == [1, 1, 2]
    assert (list(data.items), list(data.workers)) == ([1, 2, 3, 4, 10], ["José", "bo", "cy"])


def test_all_problems_are_reported_at_once_by_file_and_row(file):
    first = file("Title\nitem,worker,label\n1,a,x\n\n2,,y\n,b,x\n3,a,x,y\n4,a,y\nThe end\n")
    with pytest.raises(ValueError, match=r"votes\.csv") as error:
        cm.read([first, file("{", "b.json"), first.parent / "absent.csv"])
    for part in "no worker in row 5", "no item in row 6", "3 in row 7", "no ',' in row 9":
        assert part in str(error.value)
    assert "b.json: This is not valid JSON" in str(error.value)
    assert "absent.csv: Cannot read" in str(error.value)


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        ("", "a.csv", "empty"),
        ("item,worker,label\n", "a.csv", "no votes"),
        ('item,worker,label,text\n1,a,x,\n1,b,y,"hi\n2,a,x,\n', "a.csv", "opens in row 3"),
        ('item,text,worker,label\n1,"Hi,a,x\n1,"Hi,b,y\n2,t,a,x\n', "a.csv", "opens in row 2"),
        ("item,worker,label\n1.23457E+19,a,x\n5,a,y\n", "a.csv", "spreadsheet has rounded"),
        ("item,a,b\n(id),(1-5),(1-5)\n1,1,2\n2,2,2\n3,1,1\n", "a.csv", "Row 2 holds text"),
        ("item,a,b\n1,1,2\n2,2,2\n3,1,1\nTotal,4,5\n", "a.csv", "Row 5, 'Total'"),
        ("img,who,said\n1,a,x\n1,b,y\n2,a,x\n", "a.csv", "--worker.*'img', 'who', 'said'"),
        ("item,who,label\n1,a,x\n1,b,y\n", "a.csv", "No column is clearly the worker"),
        ("item,worker,label,label\n1,a,x,y\n", "a.csv", "Several columns could be the label"),
        ("0,1,1\n1,1,0\n0,0,1\n", "a.csv", "looks like votes.*--no-header"),
        ("item,question,worker,label\n1,q,a,x\n1,r,a,y\n", "a.csv", "several questions.*'q', 'r'"),
        ("id,prompt,judge,verdict\n1,q,a,x\n", "a.csv", "could be the item: 'id', 'prompt'"),
        ("item,a,b,Remarks\n1,x,y,seen\n2,y,x,seen\n", "a.csv", "'Remarks' are unlike.*--workers"),
        ("rater,Q1,Q2\n", "a.csv", "no votes"),
        ("id,rater,answer_id\n" + "".join(f"1,a,{n}\n" for n in range(12)), "a.csv", "holds ids"),
        ("not parquet", "a.parquet", "damaged"),
        ("not a workbook", "a.xlsx", "damaged"),
        ("not a zip", "a.zip", "damaged"),
        ("[" * 100_000, "a.json", "nested too deeply"),
        ("[1, 2]", "a.json", "must be a JSON object"),
        ('{"item": 1, "worker": {"id": 1}, "label": "a"}', "a.jsonl", "number or text"),
    ],
    ids=lambda value: value[:25],
)
def test_refusals(file, content, name, message):
    with pytest.raises(ValueError, match=f"(?s){name}: .*{message}"):
        cm.read(file(content, name))


def test_line_breaks_in_quotes_are_found_wherever_arrow_cuts_the_file(file, monkeypatch):
    monkeypatch.setattr(tables, "LONGEST_ROW", 256)
    rows = "".join(f'{n},"a\n\n\nb",{n % 2}\n' for n in range(100))
    data = cm.read(file('"item","worker","label"\n' + rows))
    assert (data.n_votes, data.workers.tolist()) == (100, ["a\n\n\nb"])


def test_long_rows_are_read_whole(file, triples):
    text = f"item,text,worker,label,note\n1,{'x' * 200_000},a,yes\n2,t,a,no,n\n3,t,a,no,n\n"
    assert triples(cm.read(file(text)))[0] == (1, "a", "yes")


def test_a_zip_past_the_limit_is_not_unpacked(tmp_path, monkeypatch):
    with zipfile.ZipFile(path := tmp_path / "votes.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("votes.csv", LONG + "\n" * 2**20)
    monkeypatch.setattr(files, "MAX_UNPACKED", 2**20)
    with pytest.raises(ValueError, match="limit is 1 MiB"):
        cm.read(path)


def test_free_text_is_refused_by_its_column(file):
    rows = "".join(f"{i},w,words {i},{i % 2}\n" for i in range(3000))
    path = file("item,worker,answer,ok\n" + rows)
    with pytest.raises(ValueError, match=r"column 'answer'.*free text"):
        cm.read(path)
    assert cm.read(path, label="ok").n_votes == 3000


@pytest.mark.parametrize("answer", ["red|big", '"red, big"', '"[""red"", ""big""]"'])
def test_tags_are_read_one_at_a_time(file, answer):
    path = file(f"item,worker,label\n1,a,{answer}\n1,b,red\n1,c,big\n")
    with pytest.raises(ValueError, match=r"several tags.*--tag"):
        cm.read(path)
    assert cm.read(path, tag="Red").to_frame()["label"].tolist() == [True, True, False]
    with pytest.raises(ValueError, match="holds the tag 'blue'"):
        cm.read(path, tag="blue")


def test_grouped_rows(data_folder):
    path = data_folder / "classic" / "caries.csv"
    with pytest.raises(ValueError, match=r"'n' looks like a count.*--count"):
        cm.read(path)
    data = cm.read(path, count="n")
    assert (len(data.items), len(data.workers), data.n_votes) == (3859, 5, 5 * 3859)
    assert (data.codes.label.reshape(-1, 5) == 0).all(axis=1).sum() == 1880


@pytest.mark.parametrize(("n", "message"), [("1.5", "row 2"), ("-1", "row 2"), ("9" * 12, "limit")])
def test_bad_counts(file, n, message):
    with pytest.raises(ValueError, match=message):
        cm.read(file(f"a,b,n\n1,2,{n}\n2,1,1\n"), count="n")


def test_real_repeats_are_kept(data_folder):
    data = cm.read(data_folder / "classic" / "anesthesia.csv")
    assert (data.n_votes, data.account.repeats, list(data.classes)) == (315, 90, [1, 2, 3, 4])


def test_worker_columns_among_text(file, triples):
    text = "gold_label\tsentence\tpairID\tlabel1\tlabel2\n"
    path = file(text + "e\tA, b.\tp1\te\te\nn\tC d.\tp2\tn\t\n-\tE f.\tp3\te\tn\n", "snli.txt")
    with pytest.raises(ValueError, match=r"'sentence', 'pairID'.*--workers"):
        cm.read(path)
    data = cm.read(path, item="pairID", workers=["label1", "label2"])
    assert (triples(data)[2], data.n_votes, len(data.gold)) == (("p2", "label1", "n"), 5, 0)


def test_a_truth_column_is_neither_a_worker_nor_gold_unless_asked(file):
    path = file("item,a,b,truth\n1,x,y,x\n2,y,y,\n")
    assert (list(cm.read(path).workers), len(cm.read(path).gold)) == (["a", "b"], 0)
    assert cm.read(path, gold="truth").gold.to_dict() == {1: "x"}


def test_wide_without_a_header_keeps_blank_lines_as_items(file, triples):
    path = file("0,1,\n\n1,,\n")
    with pytest.raises(ValueError, match="--format"):
        cm.read(path, header=False)
    data = cm.read(path, format="wide", header=False, gold=file("\n0\n1\n", "gold.txt"))
    assert triples(data) == [(0, 0, 0), (0, 1, 1), (2, 0, 1)]
    assert (len(data.workers), data.gold.to_dict()) == (3, {1: 0, 2: 1})


def test_wide_without_ids_numbers_items_by_row(file):
    data = cm.read(file("a,b\nx,y\n,\ny,y\n"), gold=file("truth\n\n\ny\n", "gold.csv"))
    assert (list(data.items), data.gold.to_dict()) == ([0, 2], {2: "y"})


def test_long_without_a_header(file, triples):
    path, gold = file("w1\ta.com\tok\nw2\ta.com\tbad\n"), file("a.com\tok\n", "gold.txt")
    data = cm.read(path, header=False, worker=0, item=1, label=2, gold=gold)
    assert triples(data) == [("a.com", "w1", "ok"), ("a.com", "w2", "bad")]
    assert data.gold.to_dict() == {"a.com": "ok"}


@pytest.mark.parametrize("names", [("ann.csv", "bo.csv"), ("ann/out.csv", "bo/out.csv")])
def test_several_files_name_their_workers(file, triples, names):
    paths = [file("id,label\n1,1\n2,2\n", names[0]), file("id;label\n1;1.0\nx;2\n", names[1])]
    assert triples(cm.read(paths)) == [
        ("1", "ann", 1),
        ("1", "bo", 1),
        ("2", "ann", 2),
        ("x", "bo", 2),
    ]
    with pytest.raises(ValueError, match="listed twice"):
        cm.read(paths * 2)


@pytest.mark.parametrize(
    "text",
    [
        "item,truth\n1,Cat\n2,NA\n10,Cat\n",
        "Truth;Item\nCat;1\nCat;10\n",
        "1,Cat\n10,Cat\n",
        ",0\n1,Cat\n10,Cat\n",
        "Known classes\n\nitem,truth\n1,Cat\n2,\n10,Cat\n",
        "photo,animal\n 1 ,Cat\n10,Cat\n",
        "item,label,probability\n1,Cat,0.5\n10,Cat,0.9\n",
    ],
)
def test_truth_files(file, text):
    truth = file(text, "truth.csv")
    assert read_truth(truth).to_dict() == {1: "Cat", 10: "Cat"}
    assert cm.read(file(LONG), gold=str(truth)).gold.to_dict() == {1: "Cat", 10: "Cat"}


def test_a_typo_in_gold_is_named(file):
    with pytest.raises(ValueError, match=r"(?s)lack: 99.*'Cta'"):
        cm.read(file(LONG), gold=file("item,truth\n1,Cta\n99,Cat\n", "gold.csv"))


def test_a_first_row_of_gold_is_not_taken_for_a_header(file):
    votes = file("item,worker,label\na.png,w,Cat\nb.png,w,Dog\n")
    gold = file("a.png,cat\nb.png,Dog\n", "gold.csv")
    assert cm.read(votes, gold=gold).gold.to_dict() == {"a.png": "Cat", "b.png": "Dog"}
    by_line = cm.read(file("a,b\nx,y\ny,y\n"), gold=file("x\ny\n", "gold.txt"))
    assert by_line.gold.to_dict() == {0: "x", 1: "y"}
    assert read_truth(file("\nx\ny\nx\n", "gold.txt")).to_dict() == {1: "x", 2: "y", 3: "x"}
    with pytest.raises(ValueError, match="'Cta'"):
        cm.read(file(LONG), gold=file("1,Cta\n2,Dog\n", "gold.csv"))


@pytest.mark.parametrize(("yes", "no"), [("True", "FALSE"), ("big|red", "big")])
def test_gold_for_a_tag_holds_tags_or_says_yes_or_no(file, yes, no):
    path = file(f"item,worker,label,known\n1,a,red|big,{yes}\n2,a,big,{no}\n")
    for gold in "known", file(f"item,truth\n1,{yes}\n2,{no}\n", "gold.csv"):
        assert cm.read(path, tag="red", gold=gold).gold.to_dict() == {1: True, 2: False}


def test_with_classes_a_batch_may_lack_the_tag(file):
    data = cm.read(file("item,worker,label\n1,a,big\n"), tag="red", classes=[False, True])
    assert data.to_frame()["label"].tolist() == [False]
    assert "holds the tag 'red'" in str(data.account)


def test_ids_that_a_workbook_has_rounded_are_refused(tmp_path):
    frame = pd.DataFrame({"item": [10**18 + 1, 10**18 + 2], "worker": "a", "label": ["x", "y"]})
    frame.to_excel(path := tmp_path / "votes.xlsx", index=False)
    with pytest.raises(ValueError, match="spreadsheet has rounded"):
        cm.read(path)


def test_a_wide_parquet_file_keeps_its_index_and_names_its_workers(file, triples, tmp_path):
    frame = pd.read_csv(file(WIDE), index_col="item").rename_axis(None)
    frame.to_parquet(path := tmp_path / "votes.parquet")
    data = cm.read(path)
    assert triples(data) == VOTES
    assert "for each worker: 'José', 'bo'." in str(data.account)
