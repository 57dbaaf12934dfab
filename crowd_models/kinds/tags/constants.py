"""The statistical constants of tags."""

from typing import NamedTuple

from crowd_models.inference.effects import Effect

_TAG = ("tag",)
_WORKER = ("worker",)
_PAIR = ("pair",)


class Constants(NamedTuple):
    """All are guessed: round numbers, chosen with the studies of benchmarks/tags.py in view."""

    # The priors, in log-odds. A few answers per item cannot tell a tag that is often missed from
    # one that is often imagined, so the tags' spreads are held near small values.
    prevalence: Effect = Effect(_TAG, typical=0.8, centre=-1.5, doubt=1.5)
    miss: Effect = Effect(_WORKER, typical=0.6, centre=-1.2, doubt=0.6)
    false_alarm: Effect = Effect(_WORKER, typical=0.6, doubt=1.5)
    false_share: float = 0.15
    """Of a typical tag's ticks. It sets the centre of ``false_alarm``."""
    tag_miss: Effect = Effect(_TAG, typical=0.15, spread_doubt=0.02)
    tag_false_alarm: Effect = Effect(_TAG, typical=0.05, spread_doubt=0.02)
    leniency: Effect = Effect(_PAIR, typical=0.2)
    overuse: Effect = Effect(_PAIR, typical=0.3)
    plainness: Effect = Effect(_TAG, typical=0.2, centre=-0.5, doubt=1.2, spread_doubt=0.1)
    most_plainness: float = 0.7
    """Past this a faint tag would pass for an absent one, and an empty batch for its misses."""
    doubtful: Effect = Effect(_TAG, typical=1.7, centre=-2.7, doubt=0.2, spread_doubt=0.02)
    """Added to the log-odds with which the tag is ticked."""
    real_if_doubtful: Effect = Effect(_TAG, typical=1.5, centre=-1, doubt=1, spread_doubt=0.1)
    doubtful_tick: float = -0.4
    """Any worker ticks a doubtful tag two times in five."""
    busy: int = 20
    """Fewer answers than this say next to nothing of a worker's way with any one tag."""
    batch_z: float = 3
    """By how many standard errors workers' items must differ before their priors do."""

    # The regression on gold.
    softening: float = 3
    """Log-odds far beyond this count for little more."""
    slope_sd: float = 0.3
    shift_sd: float = 0.5
    tag_sd: float = 0.4
    shared_error: float = 1.0
    """How far off all of a tag's log-odds may be, for the interval of its share."""

    # Gold should agree with a worker at least as well as another worker does.
    gold_agreement: float = 0.8
    """The share of that agreement below which it is contradicted."""
    gold_z: float = 2.5
    least_reliability: float = 0.25
    """How far a second worker is taken to agree, on an item that has only one."""

    least_given: float = 0.2
    """No tag is given at a lower probability."""
    many_doubtful: float = 0.25
    """The share of a tag's ticks on doubtful items from which `diagnose` names it."""
    many_false_alarms: float = 0.1
    """No worker is flagged for a lower rate."""
    flag_prob: float = 0.98
    """The interval by which workers are flagged, whichever is asked for."""


CONSTANTS = Constants()
