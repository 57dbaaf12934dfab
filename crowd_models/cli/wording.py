"""The library's messages, with flags and commands in place of Python's arguments and functions."""

import re
from collections.abc import Collection

from crowd_models.cli.flags import spelt

_QUOTED = r"""(?<![\w=(])'[^'\n]*'|“[^”\n]*”"""  # the user's own names, which must stay
_PHRASES = {
    r"(?:\w+\.from_long or )?(?:read\([^()]*\)|\w+=) \((--[^()]+)\)": r"\1",
    r'sample\(model, method="(\w+)"\)': r"--method \1",
    r'\bmethod="(\w+)"': r"--method \1",
    r"Use calibrate or aggregate, which allow": "Add --calibrate, or leave out --model, to allow",
    r"Raise max_iter in fit_em": "Try --method gibbs",
    r"Run calibrate again": "Fit the votes again",
    r", or in from_long with left= and right=|, or winner= in from_long": "",
    r"\b([Uu]se|or|So) aggregate\b": r"\1 the default fit",
    r"\bfit_em\b": "--method em",
    r"\bnext_votes\b": "next",
    r"\bdraw_labels\b": "draw",
    r"\bgoodness_of_fit\b": "goodness",
    r"\bchoose_workers\b": "choose-workers",
    r"^update\b": "--continue",
    r"^This function": "This command",
    r" For \w+, use the default fit, and then .*, diagnose, evaluate and report\.": "",
}


def for_the_terminal(message: str, arguments: Collection[str] = ()) -> str:
    """``arguments`` are the names of the command's options. A sentence can begin with one."""
    parts = re.split(f"({_QUOTED})", message)
    for phrase, replacement in _PHRASES.items():
        parts[::2] = [re.sub(phrase, replacement, part) for part in parts[::2]]
    for name in arguments:
        # A plain word, such as "label", is an argument only as the subject of a complaint.
        where = rf"(?<![\w/.-]){name}(?![\w/=]|\.\w)" if "_" in name else rf"^{name}(?= must )"
        parts[::2] = [re.sub(where, spelt(name), part) for part in parts[::2]]
    return "".join(parts)
