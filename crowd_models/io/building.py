"""What the readers hand to a kind of answer."""

from dataclasses import replace
from typing import NamedTuple

from crowd_models._util.arguments import Truth
from crowd_models.data.answers import Account
from crowd_models.data.votes import RawVotes, with_periods
from crowd_models.io.options import Options
from crowd_models.io.parts import Part, joined, times
from crowd_models.io.pooling import check_pooling


class Rows(NamedTuple):
    """All that was read, before a kind says what the answers mean."""

    parts: list[Part]
    gold: Truth | None
    """Gold that was given apart from the answers."""
    account: Account

    def votes(self, options: Options) -> RawVotes:
        """The answers of all the files, checked for any that should not be pooled."""
        votes = joined(self.parts, self.account)
        notes = tuple(check_pooling(self.parts, votes, options))
        votes = with_periods(votes, times(self.parts), asked=options.time is not None)
        self.parts.clear()  # frees the tables before the votes are sorted
        return replace(votes, account=votes.account + Account(notes=notes))
