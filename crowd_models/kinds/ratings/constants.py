"""The statistical constants of ratings. Each is derived, fitted by a benchmark, or guessed."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from crowd_models.inference.effects import Effect


def _gaussian_effects() -> dict[str, Effect]:
    return {
        "intercept": Effect(("worker",), typical=0.3, centre=0, doubt=1),
        "loading": Effect(("worker",), typical=0.15, centre=0.7, doubt=0.3),
        "log_noise": Effect(("worker",), typical=0.3, centre=-0.5, doubt=0.7),
    }


@dataclass(frozen=True)
class Constants:
    """Sizes are in standard deviations of all the ratings, unless they say otherwise."""

    effects: Mapping[str, Effect] = field(default_factory=_gaussian_effects)
    """Guessed: `gaussian_worker`'s priors. A rating is intercept + loading × a standard score."""
    least_noise: tuple[float, float] = (0.05, 0.4)
    """Guessed: bounds on the noise that rounding adds, without which a constant worker has none."""

    shared_noise: float = 1.5
    """Fitted: the error that a whole crowd shares, as a multiple of its workers' own errors."""
    shared_level: float = 0.33
    """Fitted: the part of that error's variance that is the same for all items."""
    system_bias: float = 0.4
    """Fitted, by `benchmarks.gate`: the judges' error in one system's mean."""

    items_to_show_a_spread: int = 10
    """Guessed: with this many, the spread of a worker's items counts as much as that of all."""
    least_signal: float = 0.1
    """Guessed: at least this part of the variance of plain means is taken to be the items' own."""
    tail_freedom: float = 3.0
    """Guessed: the degrees of freedom of the scores' tails, when workers are judged."""
    ratings_to_earn_a_weight: int = 20
    """Guessed: with this many, a worker's weight is half way from the middle one to their own."""

    narrowest_hump: float = 0.5
    """Guessed: as a part of all the scores' variance. Errors are not quite normal, and narrower
    humps would take their shape for the scores'."""
    most_humps: int = 3
    """Guessed: the scores follow a mixture of up to this many normal distributions."""

    group_spread: float = 3.0
    """Guessed: of the prior on a group's mean."""

    sure_z: float = 3.0
    """Guessed: standard errors that are taken off a correlation of errors before it counts."""
    least_unshared: float = 0.05
    """Guessed: no worker's error is below this part of what the typical worker leaves in doubt."""
    notable_correlation: float = 0.2
    """Guessed: two workers whose errors go together by more than this are named."""

    gold_shared: tuple[float, float] = (0.03, 3.0)
    """Guessed: with gold, the shared error lies between these, and is uniform in its log."""
    gold_line: tuple[float, ...] = (0.03, 0.3, 1.5)
    gold_worker: tuple[float, ...] = (0.005, 0.02, 0.1)
    gold_group: tuple[float, ...] = (0.02, 0.05, 0.1, 0.2, 0.4, 0.8)
    """Guessed: how far gold may move the level, a worker's weight and a group."""
    unseen_group: float = 0.6
    """Guessed: the workers' bias for a group that the gold passed over."""
    contradicted: tuple[float, float] = (0.25, 0.5)
    """Guessed: gold contradicts the crowd if their correlation is below the first, and probably
    below the second. The least on the public sets is 0.44."""

    reference_noise: float = 0.5
    noise_guess_worth: float = 4.0
    """Guessed: this part of the reference workers' squared distance from the others is their own
    noise. The guess counts as that many second ratings by them."""
    meetings_to_show_an_offset: float = 5.0
    """Guessed: with this many items shared in the reference, half of a worker's offset counts."""

    close_enough: float = 1 / 8
    """Guessed: the part of the scale within which a score is done. From 1 to 5, half a step."""

    flag_probability: float = 0.98
    flag_slopes: tuple[float, float] = (-0.2, 0.35)
    flag_offset: float = 0.75
    """Guessed: a worker is flagged if an interval of that probability lies wholly below the slope
    of a reversed or a random worker, or beyond that offset."""


CONSTANTS = Constants()
