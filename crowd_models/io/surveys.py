"""What survey tools add around the answers: Google Forms, Qualtrics and Prolific."""

import re
from collections import Counter
from collections.abc import Hashable
from dataclasses import replace

import numpy as np
import pandas as pd

from crowd_models.data.answers import Account
from crowd_models.data.frames import bare, candidates
from crowd_models.io.table import HEAD, Table

FORMS_TIME = (
    *("timestamp", "zeitstempel", "horodateur", "horodatage", "marcatemporal", "tijdstempel"),
    *(
        "carimbodedatahora",
        "informazionicronologiche",
        "отметкавремени",
        "タイムスタンプ",
        "时间戳记",
    ),
)
IDS = (
    "prolific(p?id)?|participant(id)?|respondent(id)?",
    "(your)?e?mail(address)?|username",
    "(whatis)?(your)?(full)?name",
    "responseid|submissionid|id",
)
"""Names of columns that identify a respondent, best first."""

_ABOUT = re.compile(
    "|".join([*IDS, *FORMS_TIME, "unnamed0|index|"])
    + "|(start|end|recorded)date|(start|completion|lastmodified)time|status|ipaddress|progress"
    "|finished|duration(inseconds)?|recipient.*|external(data)?reference|location[a-z]+|responseset"
    "|distributionchannel|userlanguage|(total)?score|(study|session)id|timetaken|completioncode"
    "|(started|completed|reviewed|archived|.*accepted)at|totalapprovals|date|time"
    "|(whatis)?(your)?(age|sex|gender|nationality|country)|howoldareyou|ethnicity.*|countryof.*"
    "|(fluent|first)?languages?|(student|employment)status|.*consent.*"
    "|.*(firstclick|lastclick|pagesubmit|clickcount)"
)
_NOT_WORK = {
    "status": {
        "previews, tests and spam": "surveypreview surveytest spam previewspam importedspam",
        "rejected": "rejected",
        "returned or timed out": "returned timedout screenedout",
    },
    "distributionchannel": {"previews, tests and spam": "preview test"},
    "finished": {"unfinished responses": "false 0"},
}
_NOT_WORK_CODES = ["1", "2", "8", "9", "12", "17"]  # Qualtrics's statuses, exported as numbers


def is_about_respondent(name: Hashable) -> bool:
    """Whether a column of this name describes the person or the response, and is no item."""
    is_quiz = str(name).endswith(("[Score]", "[Feedback]"))
    return is_quiz or bool(_ABOUT.fullmatch(bare(name)) or candidates([name], "worker"))


def is_qualtrics(table: Table) -> bool:
    """Its header goes on for one or two more rows: the questions, and then their ids."""
    if table.frame.empty:
        return False
    top = table.frame.iloc[:2, :20].astype("str").fillna("").to_numpy()
    names = [bare(name) for name in table.frame.columns[:20]]
    again = any(
        n in ("responseid", "v1") and bare(c) == "responseid"
        for n, c in zip(names, top[0], strict=True)
    )
    has_ids = "responseid" in names and ("startdate" in names or "recordeddate" in names)
    has_ids = has_ids and table.frame.iloc[:HEAD, names.index("responseid")].is_unique
    return again or has_ids or any("ImportId" in cell[:12] for cell in top.flat)


def without_extra_headers(table: Table) -> tuple[Table, list[str], list[int]]:
    """The responses, each column's question, and the columns that Qualtrics shows to be none."""
    frame, titles = table.frame, [str(name) for name in table.frame.columns]
    if not is_qualtrics(table):
        return table, titles, []
    n, others = 0, []
    top = frame.head(2).astype("str").fillna("").to_numpy().tolist()
    for position, row in enumerate(top):
        if any("ImportId" in cell[:12] for cell in row):
            n = position + 1
            others = [
                p for p, c in enumerate(row) if not re.search(r"QID(?!.*_(DO|[0-9]+_TEXT)\b)", c)
            ]
    if n == 2 or "responseid" in map(bare, top[0]):
        n, titles = max(n, 1), [cell or name for cell, name in zip(top[0], titles, strict=True)]
        old = [bool(re.fullmatch("V[0-9]+", str(name))) for name in frame.columns]
        frame = frame.set_axis(np.where(old, titles, frame.columns), axis=1)
    account = Account(n, left_out={"further rows of the header": n})
    return replace(table, frame=frame.iloc[n:], account=table.account + account), titles, others


def not_work(table: Table) -> pd.Series:
    """For each row, why it does not count; or a gap."""
    frame = table.frame
    reasons = pd.Series(None, frame.index, dtype="str")
    names = Counter(map(bare, frame.columns))
    for position, name in enumerate(map(bare, frame.columns)):
        for reason, marks in _NOT_WORK.get(name, {}).items():
            values = marks.split()
            if name == "status" and "spam" in reason and names["responseid"]:
                values += _NOT_WORK_CODES
            cells = frame.iloc[:, position].astype("str").map(bare, na_action="ignore")
            reasons = reasons.mask(reasons.isna() & cells.isin(values), reason)
    return reasons
