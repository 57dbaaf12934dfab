"""What counts as a word, and how far apart two texts are."""

import unicodedata
from collections.abc import Iterable, Sequence
from functools import lru_cache

import numpy as np
import regex
from rapidfuzz.distance import Levenshtein
from rapidfuzz.process import cdist

_WITHOUT_SPACES = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Line_Break=Complex_Context}ー]"
_LETTER = rf"[\w--{_WITHOUT_SPACES}]"
_APOSTROPHES = "'`\N{ACUTE ACCENT}\N{RIGHT SINGLE QUOTATION MARK}"
_WORD = regex.compile(
    rf"""(
        (?: (?<!\S) [-\N{{MINUS SIGN}}.] (?=\d) )?  # -5 and .5 are not 5
        {_LETTER}+
        (?: [{_APOSTROPHES}] {_LETTER}+ | (?<=\d) [.,:/] \d+ )*  # it's, 3.5
        | (?= {_WITHOUT_SPACES} | [\p{{Symbol}}%&@\#--{_APOSTROPHES}] ) \X
    )""",
    regex.VERBOSE | regex.VERSION1,
)
_PLAIN = str.maketrans(dict.fromkeys(_APOSTROPHES, "'") | {"\N{MINUS SIGN}": "-"})


def pieces(text: str) -> list[str]:
    """The words as they were typed, at the odd positions, and whatever lies around them.

    In a script without spaces, each character is a word. So is a symbol, such as $ or +.
    """
    return _WORD.split(text)


@lru_cache(maxsize=2**16)
def _key(word: str) -> str:
    return unicodedata.normalize("NFKC", word.translate(_PLAIN)).casefold()


def words_of(text: str) -> list[str]:
    """The words as they are compared: without case or punctuation."""
    return list(map(_key, _WORD.findall(text)))


def distances(answers: Sequence[Sequence[str]]) -> np.ndarray:
    """Between each two: the words to change, as a share of the longer."""
    return cdist(answers, answers, scorer=Levenshtein.normalized_distance, dtype=np.float64)


def nearest(words: list[str], accepted: Iterable[list[str]]) -> list[str]:
    """The accepted answer against which these words have the lowest error rate."""
    return min(accepted, key=lambda true: Levenshtein.distance(words, true) / max(len(true), 1))


def length(words: Sequence[str]) -> float:
    """In a script without spaces, two characters make about one word."""
    return len(words) - len(regex.findall(_WITHOUT_SPACES, "".join(words))) / 2
