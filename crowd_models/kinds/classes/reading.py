"""From the rows of files to votes, with notes on classes that may be a scale."""

import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from crowd_models._util.errors import InputError, option
from crowd_models.data.answers import Account
from crowd_models.data.ids import as_numbers, as_text, spelling
from crowd_models.data.labels import is_like_a_mark, typed
from crowd_models.io.options import Options
from crowd_models.io.rows import Rows
from crowd_models.kinds.classes.data import Annotations, build_annotations

_SCALES = (
    r".*\b(dis)?agree\b.*|neutral|undecided",
    r".*\b(dis|un)?(satisfied|likely)\b.*|neutral",
    r"(very )?(bad|poor|fair|ok|okay|average|good|great|excellent)",
    r"(very )?(none|low|mild|medium|moderate|high|severe)",
    r"never|rarely|seldom|sometimes|often|usually|always",
    r"[0-9]+ ?([-:=(] ?[^\W\d].*|stars?)?",
)
_ENOUGH_DISAGREEMENTS = 50
_NEARLY = 0.9
_SAMPLE = 100_000


def _hints(data: Annotations, source: str) -> Iterator[str]:
    texts, numbers = as_text(data.classes), as_numbers(data.classes)
    is_mark = is_like_a_mark(data.classes)
    if texts.str.match(r"\[?\{.*:").any():
        yield "Some classes are JSON text. Each different text counts as a class of its own."
    if len(steps := texts[~is_mark]) < 3:
        return
    advice = f"set {option('answers')} to ratings"
    if np.isfinite(values := numbers[~is_mark]).all():
        is_named = re.search("rating|score|stars|grade|prob", source, re.IGNORECASE)
        if is_named or (values % 1).any() or not _misses_widely(data):
            yield (
                f"The {len(steps):,} classes are numbers from {values.min():g} to "
                f"{values.max():g}, and their order is not used. If they are a scale, {advice}."
            )
    elif any(all(re.fullmatch(scale, spelling(step)) for step in steps) for scale in _SCALES):
        yield (
            f"The classes look like a scale, and their order is not used. To use it, {advice}, "
            f"and list them from low to high in {option('scale')}."
        )


def _misses_widely(data: Annotations) -> bool:
    """Whether votes that disagree are as far apart as any two classes, as with mere codes."""
    label = data.codes.label[:_SAMPLE]
    offsets = data.codes.offsets[:_SAMPLE]
    gaps = np.abs(np.diff(label))
    gaps[offsets[(offsets > 0) & (offsets < len(label))] - 1] = 0  # from one item to the next
    if np.count_nonzero(gaps) < _ENOUGH_DISAGREEMENTS:
        return False
    share = np.bincount(label) / len(label)
    apart = np.abs(np.subtract.outer(*[np.arange(len(share))] * 2))
    by_chance = (share @ apart @ share) / (1 - share @ share)
    return bool(gaps[gaps > 0].mean() > _NEARLY * by_chance)


def parse(rows: Rows, options: Options) -> Annotations:
    votes = rows.votes(options)
    if options.tag is not None and "True" not in votes.label.values:
        absent = f"No answer in {votes.source} holds the tag {options.tag!r}."
        if options.declared is None:  # with classes, as in a later batch, every vote can be a no
            raise InputError(absent)
        votes = votes.noting(absent)
    data = build_annotations(
        votes, rows.gold, options.declared, options.repeats or "keep", options.gold_chosen
    )
    if options.declared is not None or votes.order is not None:
        return data
    data = replace(data, classes=typed(data.classes))
    return replace(data, account=data.account + Account(notes=tuple(_hints(data, votes.source))))
