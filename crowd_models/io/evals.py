"""The logs of tools that evaluate language models: promptfoo and Inspect.

Each becomes a table with a row per grade. An item is one system's answer to one prompt, so that
the columns ``system`` and ``prompt`` can serve as its group and its pair.
"""

import json
from collections import defaultdict
from collections.abc import Hashable, Iterator
from statistics import fmean
from typing import NamedTuple

import pandas as pd

from crowd_models._util.errors import InputError, option
from crowd_models.data.values import value_of
from crowd_models.io.exports import Answer, Json, Platform, has, records
from crowd_models.io.options import Options
from crowd_models.io.tables import Table

_OVERALL = "success"
_PROVIDER_ERROR = 2  # promptfoo's ``failureReason``
_POINTS = {"C": 1, "P": 0.5, "I": 0, "N": 0}  # as Inspect's metrics count its letters
_NO_OUTPUT = "errors of the system under test"
_NO_GRADE = "errors of the grader, which are not grades"
_JOINED = (
    "Where a grader has several assertions of one type or metric on an answer, all must pass, and "
    "their scores are averaged. To read them apart, give each its own metric."
)


class Grade(NamedTuple):
    question: str | None = None
    worker: str | None = None
    label: Hashable = None
    left_out: str | None = None
    note: str | None = None


def _with_grades(table: Table, outputs: list[tuple[dict[str, Json], list[Grade]]]) -> Table:
    """Rows are numbered by the outputs."""
    rows = [
        (n, fields | {"file": table.path.stem} | grade._asdict())
        for n, (fields, grades) in enumerate(outputs, 1)
        for grade in grades or [Grade()]
    ]
    if not rows:
        raise InputError("The log holds no results.")
    numbers, cells = zip(*rows, strict=True)
    return table.split(pd.DataFrame(cells, numbers, dtype=object))


def _answers(table: Table, options: Options) -> Iterator[Answer]:
    for row, record in records(table):
        yield Answer(
            row,
            record["item"],
            record["worker"],
            record["question"],
            record["label"],
            left_out=record["left_out"],
            note=record["note"],
            key=record["id"],
            # Another run's answer to the same prompt must not pass for the same item.
            shown={"id": record["id"]} if record["question"] else None,
            secondary=record["question"] == _OVERALL,
        )


def _is_promptfoo(table: Table) -> bool:
    is_summary = has(table, "Grader Reason", "Named Scores")
    return has(table, "evalId", "results") or has(table, "testIdx", "promptIdx") or is_summary


def _promptfoo_reshaped(table: Table, options: Options) -> Table:
    if has(table, "Grader Reason"):
        raise InputError("promptfoo's CSV lacks each grader's verdict. Write -o results.json.")
    results: list[Json] = [record for _, record in records(table)]
    if has(table, "evalId", "results"):
        results = [result for run in results for result in run["results"]["results"]]
    systems = _system_names(results)
    outputs = []
    for result in results:
        system = systems[result["promptIdx"]]
        variables = result.get("vars")
        fields = {
            "item": f"{int(result['testIdx'])} | {system}",
            "system": system,
            # A repeated test has another number, and the same variables.
            "prompt": json.dumps(variables, sort_keys=True) if variables else result["testIdx"],
            "output": str((result.get("response") or {}).get("output", "")),
            "id": result["id"],
            "vars": variables,
            "metadata": result.get("metadata"),
        }
        outputs.append((fields, list(_promptfoo_grades(result, options.cell == "number"))))
    return _with_grades(table, outputs)


def _system_names(results: list[Json]) -> dict[int, str]:
    """A system is a provider with a prompt. It is named by whichever of them varies."""
    parts = {r["promptIdx"]: (_provider(r["provider"]), r["prompt"]["label"]) for r in results}
    providers, prompts = map(set, zip(*parts.values(), strict=True))
    names = {}
    for column, (provider, prompt) in parts.items():
        both = f"{provider}: {prompt}" if len(providers) > 1 else prompt
        names[column] = both if len(prompts) > 1 else provider
    if len(set(names.values())) < len(names):
        return {column: f"{name} #{column}" for column, name in names.items()}
    return names


def _provider(given: Json) -> str:
    if isinstance(given, dict):
        return _provider(given.get("label") or given.get("id") or given.get("text"))
    return str(given or "")


def _promptfoo_grades(result: Json, as_scores: bool) -> Iterator[Grade]:
    if result.get("failureReason") == _PROVIDER_ERROR:
        yield Grade(left_out=_NO_OUTPUT)
        return
    usual = (result["testCase"].get("options") or {}).get("provider")
    checks = defaultdict(list)
    components = (result.get("gradingResult") or {}).get("componentResults") or []
    for check in components:
        if assertion := check.get("assertion"):  # a set has none, and its members follow it
            question = assertion.get("metric") or assertion["type"]
            asks_a_model = "tokensUsed" in check or _has_no_grade(check)
            grader = assertion.get("provider") or (usual if asks_a_model else None)
            checks[question, _provider(grader) or assertion["type"]].append(check)
    for (question, grader), own in checks.items():
        label = _grade(all(c["pass"] for c in own), fmean(c["score"] for c in own), as_scores)
        left_out = _NO_GRADE if any(map(_has_no_grade, own)) else None
        yield Grade(question, grader, label, left_out, _JOINED if len(own) > 1 else None)
    left_out = _NO_GRADE if any(map(_has_no_grade, components)) else None
    yield Grade(
        _OVERALL, "promptfoo", _grade(result["success"], result["score"], as_scores), left_out
    )


def _has_no_grade(check: Json) -> bool:
    """promptfoo counts these as failures."""
    return bool((check.get("metadata") or {}).get("graderError"))


def _grade(passed: bool, score: float, as_scores: bool) -> Hashable:
    return score if as_scores else "pass" if passed else "fail"


def _is_inspect(table: Table) -> bool:
    return has(table, "version", "status", "eval")


def _inspect_reshaped(table: Table, options: Options) -> Table:
    outputs = []
    for _, log in records(table):
        if log["invalidated"]:
            raise InputError("Some samples of this log were invalidated. Retry the evaluation.")
        run = log["eval"]
        scorers = _scorers(run.get("scorers") or [], options.question)
        for sample in log["samples"] or []:
            prompt = f"{run['task']}/{sample['id']}"
            fields = {
                "item": f"{prompt}/{sample['epoch']} | {run['model']}",
                "system": run["model"],
                "prompt": prompt,
                "task": run["task"],
                "epoch": sample["epoch"],
                "id": sample.get("uuid") or f"{run['run_id']}/{prompt}/{sample['epoch']}",
                "metadata": sample.get("metadata"),
            }
            grades = list(_inspect_grades(sample, scorers, options.cell == "number"))
            outputs.append((fields, grades))
    return _with_grades(table, outputs)


def _scorers(declared: list[Json], wanted: Hashable) -> dict[str, tuple[str, str]]:
    """By the key of a score: its question, and its worker.

    Scorers that differ only in their grading model answer one question, and so do those that the
    user lists.
    """
    found: dict[str, tuple[str, str]] = {}
    questions: dict[str, str] = {}
    for scorer in declared:
        name = scorer["name"].rpartition("/")[-1]
        keys = (f"{name}{n or ''}" for n in range(len(declared)))
        key = next(key for key in keys if key not in found)
        settings = dict(scorer.get("options") or {})
        model = settings.pop("model", None)
        role = settings.pop("model_role", None)
        grader = model.get("model") if isinstance(model, dict) else model or role
        question = questions.setdefault(json.dumps([name, settings], sort_keys=True), key)
        is_named = isinstance(grader, str) and (question, grader) not in found.values()
        found[key] = question, str(grader) if is_named else key
    if "," in str(wanted):
        found |= {key.strip(): (str(wanted), key.strip()) for key in str(wanted).split(",")}
    return found


def _inspect_grades(
    sample: Json, scorers: dict[str, tuple[str, str]], as_scores: bool
) -> Iterator[Grade]:
    if sample.get("error") and not sample.get("scores"):
        yield Grade(left_out=_NO_OUTPUT)
    for key, score in (sample.get("scores") or {}).items():
        question, worker = scorers.get(key, (key, key))
        values = {question: score["value"]}
        if isinstance(score["value"], dict):
            values = {f"{question}.{part}": value for part, value in score["value"].items()}
        # Earlier versions wrote "I" for these.
        is_unread = str(score.get("explanation")).startswith("Grade not found in model output")
        for name, value in values.items():
            label = value_of(value)
            left_out = _NO_GRADE if is_unread or pd.isna(label) else None
            points = _POINTS.get(str(label), label)
            yield Grade(name, worker, points if as_scores else label, left_out)


def refuse_battles(table: Table, options: Options) -> None:
    """An arena's log would otherwise pass for a wide table of classes."""
    has_winner = has(table, "winner") or has(table, "winner_model_a")
    is_meant = options.form.is_pair or options.question is not None or options.workers is not None
    if has(table, "model_a", "model_b") and has_winner and not is_meant:
        raise InputError(f"These are battles of models. Set {option('answers')} to comparisons.")


PLATFORMS = (
    Platform(
        "promptfoo", _is_promptfoo, _answers, reshaped=_promptfoo_reshaped, has_local_ids=True
    ),
    Platform("inspect", _is_inspect, _answers, reshaped=_inspect_reshaped, has_local_ids=True),
)
