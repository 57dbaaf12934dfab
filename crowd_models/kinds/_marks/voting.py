"""The part of a `Kind` that follows from its candidates."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import xarray as xr

from crowd_models._util.errors import InputError, listed
from crowd_models.core.fit import Draws, Fit, remembered
from crowd_models.core.kind import Kind, RunOptions, kind_of
from crowd_models.core.layout import lay_out, read_fit
from crowd_models.data.answers import MISMATCH, Answers, Arrays, require
from crowd_models.data.gold import Chosen
from crowd_models.kinds._marks.ballot import UNKNOWN, Ballot, as_annotations, units_of
from crowd_models.kinds._marks.weighing import Weighed, calibrated, weigh
from crowd_models.kinds.classes import KIND as CLASSES
from crowd_models.kinds.classes.data import Annotations
from crowd_models.kinds.classes.results.labels import label_probabilities
from crowd_models.kinds.classes.weights import survey
from crowd_models.stats.agreement import Units

MODELLED = "candidate_probability"
_WEIGHTS = "ballot_weight"
# The way that candidates are found looks to the model like shared mistakes, and would blunt it
# even for independent workers. The calibration allows for the real ones.
_PRIORS = {"correlation": 0.0}


class VotingKind[D: Answers](Kind[D]):
    """A fit holds the answers, their candidates, and the model's posterior for the votes."""

    results_file = "labels.csv"

    @abstractmethod
    def find_candidates(self, data: D, /) -> Arrays:
        """Whatever is slow to find about the candidates. A fit keeps it."""

    @abstractmethod
    def ballot(self, data: D, found: Draws, /) -> Ballot:
        """``found`` has the arrays of `find_candidates`."""

    @abstractmethod
    def candidate_ids(self, data: D, found: Draws, /) -> list[tuple]:
        """For people to read. Each begins with its item."""

    @property
    def models(self) -> Sequence[str]:
        """It has no factory of its own, so `simulate` knows it by its name."""
        return (self.name,)

    def candidates(self, data: D) -> Annotations:
        found = values_of(self.find_candidates(data))
        ballot = self.ballot(data, found)
        ids = self.candidate_ids(data, found)
        ids += [(item, "empty", number) for number, (item, *_) in enumerate(ids * ballot.n_empty)]
        return as_annotations(ballot, pd.Index(ids, tupleize_cols=False))

    def units(self, data: D) -> Units:
        return units_of(self.ballot(data, values_of(self.find_candidates(data))))

    def aggregate(self, data: D, run: RunOptions) -> xr.DataTree:
        if unused := [*run.priors, *(["classifier"] if run.classifier is not None else [])]:
            raise InputError(f"{listed(unused)} cannot be used with {self.name}.")
        found = self.find_candidates(data)
        ballot = self.ballot(data, values_of(found))
        # The model does not see the gold, so that the calibration can learn how far it errs.
        votes = as_annotations(ballot._replace(known=np.full_like(ballot.known, UNKNOWN)))
        method = run.method or (None if run.sampling else "em")
        inner = read_fit(CLASSES.aggregate(votes, run._replace(method=method, priors=_PRIORS)))
        modelled = label_probabilities(inner, False).to_numpy()[: ballot.n_candidates, :-1]
        weights = survey(votes).weights.of_votes(votes.codes)[: len(ballot.choice)]
        found |= {
            MODELLED: (("candidate", "mark_label"), modelled),
            _WEIGHTS: (("ballot",), weights),
        }
        idata = lay_out(
            data,
            replace(inner.info, aggregate={"method": run.method} | run.sampling),
            inner.idata["posterior"].to_dataset(),
            inner.idata["sample_stats"].to_dataset(),
            found,
        )
        idata.attrs["summary"] = inner.description
        return idata

    def checked(self, fit: Fit[D]) -> Fit[D]:
        require({MODELLED, _WEIGHTS} <= fit.constants.keys(), "it has no candidates")
        return fit


def values_of(arrays: Arrays) -> Draws:
    return {name: values for name, (_, values) in arrays.items()}


@remembered
def ballot_of(fit: Fit) -> Ballot:
    kind = kind_of(fit.data)
    assert isinstance(kind, VotingKind)
    ballot = kind.ballot(fit.data, fit.constants)
    require(fit.constants[MODELLED].shape == (ballot.n_candidates, len(ballot.labels)), MISMATCH)
    require(fit.constants[_WEIGHTS].shape == ballot.choice.shape, MISMATCH)
    return ballot


def weighed(fit: Fit) -> Weighed:
    return weigh(ballot_of(fit), fit.constants[MODELLED], fit.constants[_WEIGHTS])


@remembered
def probabilities(fit: Fit) -> np.ndarray:
    """By candidate and label, as if no candidate's own gold were known.

    Gold that was picked for its answers says nothing of how often a mark is right.
    """
    return calibrated(ballot_of(fit), weighed(fit), fit.data.chosen != Chosen.BY_CLASS)
