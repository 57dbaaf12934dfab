"""The part of a `Kind` that spans and boxes share."""

from dataclasses import replace
from os import PathLike

import pandas as pd

from crowd_models._util.arguments import File, Truth
from crowd_models._util.errors import InputError
from crowd_models.core.kind import CanUpdate, HasLabels, ReadsFiles
from crowd_models.data.gold import need_gold
from crowd_models.data.values import Form
from crowd_models.io.files import Files, find_files
from crowd_models.io.marks import FORMATS, read_sheet
from crowd_models.io.options import Options
from crowd_models.kinds._marks.regions import building, candidates, findings
from crowd_models.kinds._marks.regions import results as tables
from crowd_models.kinds._marks.regions.data import Regions
from crowd_models.kinds._marks.voting import VotingKind

_MARKED = "ground_truth"  # as gold, this trusts every such mark in an export of Label Studio


class RegionsKind(VotingKind[Regions], HasLabels[Regions], CanUpdate[Regions], ReadsFiles[Regions]):
    form = Form(formats=tuple(FORMATS))

    find_candidates = staticmethod(candidates.find_candidates)
    ballot = staticmethod(candidates.ballot)
    candidate_ids = staticmethod(candidates.candidate_ids)
    updated = staticmethod(building.updated)
    labels = staticmethod(tables.labels)
    results = staticmethod(tables.labels)
    label_probabilities = staticmethod(tables.label_probabilities)
    workers = staticmethod(tables.workers)
    evaluate = staticmethod(tables.evaluate)
    diagnose = staticmethod(findings.diagnose)
    lines = staticmethod(findings.lines)
    counts = staticmethod(findings.counts)

    def read(
        self, files: Files, gold: Truth | File | int | None, options: Options
    ) -> tuple[Regions, dict[str, pd.Series]]:
        if isinstance(gold, str) and gold == _MARKED:
            options = replace(options, gold=gold)
            gold = None
        sheet, account = read_sheet(files, self.data_type.shape, options)
        data = building.build(self.data_type, sheet, account)
        marked = sheet[sheet["is_gold"].eq(True)] if "is_gold" in sheet else sheet[:0]
        need_gold(options.gold_chosen, has_gold=gold is not None or len(marked) > 0)
        if options.gold and marked.empty:
            raise InputError(f"No annotation is marked {_MARKED}.")
        if len(marked):
            data = building.with_gold(data, marked, options.gold_chosen if gold is None else None)
        if isinstance(gold, str | int | PathLike):
            gold = self.read_truth(str(gold), Options(item=options.item, encoding=options.encoding))
        if gold is not None:
            data = building.with_gold(data, building.truth_sheet(gold, data), options.gold_chosen)
        texts = pd.Series(data.texts, data.items)
        return data, dict.fromkeys(options.about.keys() & {"text"}, texts[texts != ""])

    def read_truth(self, path: File, options: Options) -> pd.DataFrame:
        return read_sheet(find_files(path), self.data_type.shape, options, is_truth=True)[0]
