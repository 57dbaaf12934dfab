"""CoNLL files: a token on each line with its tags, and a blank line after each sentence.

A sentence is an item, and its text is its tokens joined by spaces. A worker has a folder, a file,
or a column in which ``?`` stands for a sentence that they did not see.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import accumulate, groupby
from pathlib import Path

from crowd_models._util.errors import InputError
from crowd_models.data.answers import Account
from crowd_models.data.sheets import SPAN
from crowd_models.io.exports import Answer
from crowd_models.io.marks.drawings import Drawing, Found, Mark, owners, text_in
from crowd_models.io.options import FILE_NAME, Options

SHAPE = SPAN
_TAG = re.compile(r"O|\?|[BIESLU]-.+|[BI]")
_CHUNKS = {"B-NP", "I-NP"}  # CoNLL-2003 has a column of these before that of the entities
_HEAD = 2000
_NEARLY_ALL = 0.99
_PARTLY_SEEN = "sentences in which only some tokens have a tag"

type Sentence = list[tuple[int, list[str]]]
"""Each line's number and cells."""


def recognises(paths: Sequence[Path]) -> bool:
    path = paths[0]
    if path.suffix.lower() not in (".txt", ".tsv") or not path.is_file():
        return path.suffix.lower() in (".conll", ".iob", ".bio")
    with path.open(errors="replace") as file:
        lines = file.read(_HEAD).splitlines()[:-1]
    rows = [line.split() for line in lines if line.strip() and not _is_remark(line)]
    return bool(rows) and all(_TAG.fullmatch(row[-1]) for row in rows)


def _is_remark(line: str) -> bool:
    is_comment = line.startswith("#") and not _TAG.fullmatch(line.split()[-1])
    return is_comment or line.startswith("-DOCSTART-")


def read(paths: Sequence[Path], options: Options, is_truth: bool) -> list[Found]:
    files = [_sentences(path, options.encoding) for path in paths]
    n_columns = [1 if is_truth else _n_tag_columns(sentences) for sentences in files]
    by_column = max(n_columns) > 1
    workers = owners(paths) if options.worker == FILE_NAME else _workers(paths, files)
    stems = [path.stem for path in paths]
    has_documents = len(set(stems)) > 1 and (by_column or is_truth or workers != stems)
    # Workers' files can hold different sentences, so these are numbered by what they say.
    numbers: dict[str, dict[tuple[str, int], int]] = defaultdict(dict)
    found = []
    for path, sentences, n_tags, owner in zip(paths, files, n_columns, workers, strict=True):
        known = numbers[path.stem if has_documents else ""]
        times: Counter[str] = Counter()
        answers = []
        for sentence in sentences:
            tokens = [cells[0] for _, cells in sentence]
            text = " ".join(tokens)
            times[text] += 1
            number = known.setdefault((text, times[text]), len(known))
            item = f"{path.stem}:{number}" if has_documents else number
            for column in range(n_tags):
                tags = [cells[column - n_tags] for _, cells in sentence]
                answer = Answer(sentence[0][0], item, column if by_column else owner)
                if "?" not in tags:
                    answers.append(
                        answer._replace(label=Drawing(tuple(_spans(tokens, tags)), text))
                    )
                elif set(tags) != {"?"}:
                    answers.append(answer._replace(left_out=_PARTLY_SEEN))
        found.append(Found(str(path), answers, Account(sum(map(len, sentences)))))
    return found


def _workers(paths: Sequence[Path], files: list[list[Sentence]]) -> list[str]:
    """Files of one folder that hardly share a sentence are one worker's documents."""
    said = [{tuple(cells[0] for _, cells in sentence) for sentence in file} for file in files]
    folders = {path.resolve().parent for path in paths}
    are_apart = len(set().union(*said)) > _NEARLY_ALL * sum(map(len, said))
    if len(paths) > 1 and len(folders) == 1 and are_apart:
        return [folders.pop().name] * len(paths)
    return owners(paths)


def _sentences(path: Path, encoding: str) -> list[Sentence]:
    rows = []
    for number, line in enumerate(text_in(path, encoding).split("\n"), 1):
        cells = re.split("\t+" if "\t" in line.strip() else " +", line.strip(" \t\r"))
        is_token = bool(line.strip()) and not _is_remark(line)
        if is_token and (len(cells) < 2 or not _TAG.fullmatch(cells[-1])):
            raise InputError(
                f"Line {number} of {path} must hold a token and end with a tag such as O or B-PER, "
                f"not {line[:60]!r}."
            )
        rows.append((number, cells if is_token else []))
    runs = groupby(rows, key=lambda row: bool(row[1]))
    sentences = [list(run) for is_filled, run in runs if is_filled]
    if not sentences:
        raise InputError(f"{path} has no tokens.")
    return sentences


def _n_tag_columns(sentences: list[Sentence]) -> int:
    rows = [row for sentence in sentences for row in sentence]
    width = len(rows[0][1])
    if ragged := [number for number, cells in rows if len(cells) != width]:
        raise InputError(f"Line {ragged[0]} of a CoNLL file does not have {width} columns.")
    for n in range(1, width):
        tags = {cells[-n] for _, cells in rows}
        if not all(map(_TAG.fullmatch, tags)) or (n == 2 and tags & _CHUNKS):
            return n - 1
    return width - 1


def _spans(tokens: list[str], tags: list[str]) -> Iterator[Mark]:
    """Of BIO, IOB1, BIOES or BILOU. An ``I`` that continues nothing starts a span."""
    starts = [0, *accumulate(len(token) + 1 for token in tokens)]
    first = 0
    for at, (tag, following) in enumerate(zip(tags, [*tags[1:], "O"], strict=True)):
        goes_on = tag[0] in "BI" and following[0] in "IEL" and following[2:] == tag[2:]
        if goes_on:
            continue
        if tag != "O":
            yield Mark((starts[first], starts[at + 1] - 1), tag[2:] or None)
        first = at + 1
