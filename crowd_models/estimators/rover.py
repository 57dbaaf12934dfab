"""A majority vote on aligned words."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from itertools import chain
from typing import Self

import numpy as np
import pandas as pd

from crowd_models._util.arguments import TableLike
from crowd_models._util.errors import InputError, listed
from crowd_models._util.work import report_progress, showing_progress
from crowd_models.estimators.base import vote_table
from crowd_models.kernels.alignment import GAP, GAP_COST, align
from crowd_models.kinds.texts.data import MAX_ANSWERS, MAX_WORDS


@dataclass(eq=False)
class ROVER:
    """Fiscus's (1997) vote on each word. `crowd_models.aggregate` on `Texts` weighs the workers.

    Parameters
    ----------
    tokenizer, detokenizer
        From a text to a list of its words, and back.
    silent
        False shows a progress bar if the work takes more than two seconds.

    Attributes
    ----------
    texts_
        The text of each task.

    Examples
    --------
    >>> table = {"task": [1, 1, 1], "text": ["a b c", "a x c d", "b c d"]}
    >>> cm.estimators.ROVER(str.split, " ".join).fit_predict(table).to_dict()
    {1: 'a b c d'}
    """

    tokenizer: Callable[[str], list[str]]
    detokenizer: Callable[[list[str]], str]
    silent: bool = True

    def fit(self, data: TableLike) -> Self:
        """Fit to a table of ``task`` and ``text``. Rows are aligned in their order."""
        frame = vote_table(data, ("task",), "text")
        if frame.empty:
            raise InputError("There are no answers.")
        texts = frame["text"].to_numpy(object)
        rows = frame.assign(row=range(len(frame))).groupby("task")["row"].agg(list)
        merged = []
        with showing_progress(not self.silent):
            for task, own in rows.items():
                answers = [list(self.tokenizer(text)) for text in texts[own]]
                if len(answers) > MAX_ANSWERS or sum(map(len, answers)) > MAX_WORDS:
                    raise InputError(
                        f"Task {listed([task])} is past the limit of {MAX_ANSWERS:,} answers, or "
                        f"{MAX_WORDS:,} words in all. Split it into smaller tasks."
                    )
                merged.append(self.detokenizer(_voted(answers)))
                report_progress("Aligning the words", len(merged) / len(rows))
        self.texts_ = pd.Series(merged, rows.index.rename("task"), name="agg_text")
        return self

    def fit_predict(self, data: TableLike) -> pd.Series:
        """`fit`, and return the text of each task."""
        return self.fit(data).texts_


def _voted(answers: list[list[str]]) -> list[str]:
    """A tie goes to the longer word, and then to the later in the alphabet, as in crowd-kit."""
    codes = {"": GAP}
    sequence = [codes.setdefault(word, len(codes) - 1) for word in chain(*answers) if word]
    sizes = [len(words) - words.count("") for words in answers]
    known = {code: word for word, code in codes.items()}
    cost = GAP_COST * (1 - np.eye(len(codes), dtype=np.uint8))
    voted = []
    for slot in align(np.array(sequence, np.int32), np.array(sizes), cost, True).tolist():
        votes = Counter(known[code] for code in slot)
        voted.append(max((n, len(word), word) for word, n in votes.items())[-1])
    return [word for word in voted if word]
