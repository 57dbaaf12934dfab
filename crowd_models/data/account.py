"""What became of every row that was read."""

import json
from dataclasses import asdict, dataclass, field

from crowd_models._util.wording import counted, option


@dataclass(frozen=True)
class Account:
    """Rows read, votes kept, and a count for each reason that something was left out.

    A row of a wide table or of a nested export holds several votes, so ``left_out`` counts
    would-be votes. ``repeats`` counts kept votes by a worker who had already voted on the item.
    """

    rows_read: int = 0
    votes_kept: int = 0
    left_out: dict[str, int] = field(default_factory=dict)
    repeats: int = 0
    notes: tuple[str, ...] = ()

    def __add__(self, other: "Account") -> "Account":
        left_out = dict(self.left_out)
        for reason, n in other.left_out.items():
            left_out[reason] = left_out.get(reason, 0) + n
        return Account(
            self.rows_read + other.rows_read,
            self.votes_kept + other.votes_kept,
            {reason: n for reason, n in left_out.items() if n},
            self.repeats + other.repeats,
            tuple(dict.fromkeys(self.notes + other.notes)),
        )

    def __str__(self) -> str:
        read, kept = counted(self.rows_read, "row"), counted(self.votes_kept, "vote")
        lines = [f"Read {read} and kept {kept}."]
        lines += [f"Left out {n:,}: {reason}." for reason, n in self.left_out.items()]
        if self.repeats:
            lines.append(
                f"Kept {counted(self.repeats, 'repeat')}, where a worker voted again on the same "
                f"item; {option('repeats')} can keep only the first or the last."
            )
        return "\n".join([*lines, *self.notes])

    def to_json(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def from_json(cls, text: str) -> "Account":
        fields = json.loads(text)
        return cls(**fields | {"notes": tuple(fields["notes"])})
