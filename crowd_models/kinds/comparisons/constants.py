"""The statistical constants of comparisons. None was fitted to a data set."""

from typing import NamedTuple

from crowd_models.inference.effects import Effect


class Constants(NamedTuple):
    """Each is derived or guessed."""

    pooling: float = 1 / 2
    """Derived. With this part of the scores' precision as their prior's, the estimates have the
    true spread, to first order (Louis 1984). With all of it, they would be too close together."""
    vague: float = 1500
    """Derived. A standard deviation of scores so wide that it says nothing."""
    typical_spread: float = 1.2
    guessed_items: int = 3
    """Guessed, both. The scores' standard deviation, and how many items that guess is worth."""

    typical_logit: float = 6
    """Guessed. The log-odds of the typical worker's reliability, which pins the scores' scale."""
    fall: float = 1 / 3
    """Guessed. How fast the log-odds of a reliability fall below 0, beside how fast above it."""
    reliability_shift: Effect = Effect(("worker",), typical=1.8)
    first: Effect = Effect(("worker",), typical=0.3, centre=0, doubt=0.3)
    logit_tie: Effect = Effect(("worker",), typical=0.7, centre=-1.5, doubt=1.5)
    control: Effect = Effect(("worker",), typical=0.3, centre=0, doubt=0.5)
    """Guessed, all four. The priors of a worker's habits, in log-odds."""

    typical_favour: float = 0.3
    favour_freedom: float = 3
    """Guessed, both. How far judges miss an item's score: the scale and freedom of Student's t."""
    tracking_doubt: float = 3
    """Guessed. The prior standard deviation of how much of the scores' spread the judges see."""
    category_shift: Effect = Effect(("cell",), typical=0.4)
    """Guessed. The prior of how an item's score differs by category of prompt."""
    guessed_freedom: float = 1
    """Guessed. How many workers' worth of evidence says that an item is as disputed as others."""

    plain_odds: float = 3
    """Guessed. The prior odds that the order of most answers is not upside down."""

    same_standard: float = 0.45
    faulty_gold: float = 0.1
    """Guessed, both. The prior chances that gold has exactly the crowd's standard, and that it is
    shifted or reversed. Otherwise the two standards are alike in part."""
    least_agreement: float = 0.7
    """Guessed. A crowd is reported if its standard correlates less with the gold's."""

    flag_ci_prob: float = 0.98
    clear_bias: float = 0.2
    reversed_below: float = 0.45
    random_below: float = 0.7
    mostly_ties: float = 0.8
    """Guessed, all five. A worker is flagged if such an interval lies past such a limit."""
    second_camp: float = 1 / 3
    """Guessed. Reversed workers are a camp if they are this share of the workers or answers."""
    clear_preferences: float = 2
    """Guessed. Workers have those if their net wins vary this many times more than by luck."""
    strong_bias: float = 0.5
    """Guessed. A position bias or a favour is flagged only if its estimate is this large, too."""
    false_alarms: float = 0.02
    """Guessed. The chance that a study of judges who agree names any of them for a favour."""


CONSTANTS = Constants()
