"""The statistical constants of classes.

Each is *derived* from an argument, *fitted* by a script in `benchmarks`, or *guessed*: set by hand.
What only bounds time or memory is in the file that uses it, and so is the default of a factory's
argument, unless `aggregate` rests on it.
"""

from typing import NamedTuple

MOST_VALUES = 250_000_000
"""No array may be larger: it is 2 GB."""
BLOCK_CELLS = 2_000_000
"""Large arrays are worked through in blocks of this size."""

type Pair = tuple[float, float]
type Ramp = tuple[float, float]
"""The values between which a weight rises from 0 to 1."""


class Calibration(NamedTuple):
    """Fitted by `python -m benchmarks.calibration`, which also scores them on studies left out."""

    tempering: float = 33.0
    """β in `calibration.calibrated`, which has the formulas."""
    exponent: float = 0.58
    """γ."""
    smoothing: float = 0.33
    """b."""
    hedging: float = 0.44
    """η."""


class Constants(NamedTuple):
    # The priors of `sturdy_worker`. A gain is added for each vote that a prior governs, at ρ = 1.
    usual_correlation: float = 0.06  # guessed: ρ before the votes are seen
    crowd_skill: Pair = (4, 2)  # guessed: answers known, and answers guessed
    skill_beside_classifier: Pair = (5, 0.5)  # guessed: a lone vote is believed first
    error_shape: float = 1.2  # guessed: of the gamma of a worker's error
    mistakes_shape: float = 10  # guessed: of the crowd's mistakes
    habit_shape: float = 10  # guessed: of a worker's favourite answers
    quirk_shape: float = 8  # guessed: of a single cell
    mistakes_gain: float = 2.5  # guessed: for the crowd's mistakes
    habit_gain: float = 1.5  # guessed: for habits
    skill_gain: float = 16  # guessed: for the crowd's skill, of lone votes only
    quirk_gain: float = 30  # guessed: for single cells
    shares_gain: float = 30  # guessed: for the class shares
    twins_gain: float = 2  # guessed: where the votes cannot tell copies from experts
    items_per_worker: float = 2  # guessed: prior items, so that noise makes no class
    lean: float = 0.5  # guessed: the power of its share by which a class draws wrong votes
    least_habit: float = 1e-4  # guessed: for an answer that a constant worker never gives
    start_smoothing: float = 0.3  # guessed: votes, by which a first guess leans to the shares

    # The priors of the other models, and of the classes.
    capacity_spread: float = 0.4  # guessed: of skills within a community
    matrix_spread: float = 0.8  # guessed: the same, if communities have matrices
    pooling_sd: float = 0.5  # guessed: of the log of `pooled_worker`'s pooling
    pooled_mistakes: float = 200  # guessed: over K³, the concentration of its shared mistakes
    dirichlet_floor: float = 0.5  # guessed: counts added to a row, without which NUTS diverges
    group_pooling: float = 3  # guessed: items per class: the scale of the groups' pooling
    given_sd: float = 2.5  # guessed: of a slope on a standardised variable, in `draw_labels`
    trust_sd: float = 1.5  # guessed: of the trust in a classifier
    spread_sd: float = 1.0  # guessed: of the log of the coefficients' spread

    # The starts of EM and of the chains.
    refit_smoothing: float = 0.1  # guessed: `start_smoothing`, where `calibrate` fits again
    above_chance: float = 0.05  # guessed: the lead that a worker needs to be favoured
    camp_loading: float = 0.3  # guessed: of the largest, to be on one side of the main split
    other_camp_weight: float = 0.2  # guessed: of the other side's votes
    below_chance_weight: float = 1e-3  # guessed: of the votes of those without that lead

    # The weights of votes.
    constant_beta: Pair = (250, 0.5)  # guessed: of a constant worker's share of one answer
    variety: float = 4  # guessed: the concentration of ordinary answers around the crowd's
    rare_answer: float = 0.1  # guessed: of an even share of the answers
    constant_odds: float = 30  # guessed: the Bayes factor at which a worker starts to be constant
    mix_luck: float = 2  # guessed: times a random assignment's variance: still the usual mix
    mix_items: float = 2  # guessed: prior items, in the usual mix
    selective: Ramp = (3, 5)  # guessed: standard errors between lone and other answers
    selection_variance: float = 0.1  # guessed: added in that test, for a class that is never named
    agreement_pairs: float = 10  # guessed: prior pairs of votes by two workers
    usual_kappa: float = 0.4  # guessed: Cohen's kappa in those pairs

    # Copies, twins and camps.
    fewest_votes: int = 20  # guessed: for a worker to be tested
    unrelated_items: float = 2  # guessed: prior items, so that a run of luck forms no group
    large_overlap: Ramp = (0.35, 0.55)  # guessed: hard items alone give up to the first
    significant_overlap: Ramp = (0.5, 2)  # guessed: standard errors, beyond luck
    related: Ramp = (3, 5)  # guessed: standard errors, for the others to be a yardstick
    shared_mistakes: Ramp = (3, 10)  # guessed: that must have been seen
    distinct: Ramp = (0.1, 0.3)  # guessed: how far a group stands apart from its neighbour
    leaning: Ramp = (0.1, 0.25)  # guessed: how far the others favour the same answer
    rival: Ramp = (0.25, 0.35)  # guessed: the others' overlap, with the group as yardstick
    together: Ramp = (0.3, 0.7)  # guessed: the share of the members on a member's item
    identical: Ramp = (0.92, 0.98)  # guessed: an overlap that no good workers would reach
    swaying_share: Ramp = (0.1, 0.2)  # guessed: a share of the votes that can sway a fit
    faint: float = 0.01  # guessed: the least correlation that the others are taken to have
    cohesive: float = 0.2  # guessed: the correlation within a camp
    fewest_shared: int = 10  # guessed: items, for the average pair of workers
    fewest_matches: int = 100  # guessed: of twins' answers to a balanced question
    expert_loading: float = 0.7  # guessed: the λ² from which twins are taken for experts
    twins_link: float = 0.8  # guessed: the correlation with the others past which none are twins

    # The correlation of mistakes, and the calibration.
    calibration: Calibration = Calibration()  # fitted: the four of the calibration step
    skill_power: float = 0.25  # guessed: by which a worker's skill weighs their residuals
    correlation_noise: float = 4  # guessed: mistakes, added to the standard error of ρ
    significant_correlation: float = 3  # guessed: standard errors
    votes_to_see_correlation: int = 4  # derived: three votes leave no degree of freedom
    half_misspecified: float = 0.02  # guessed: the ρ at which the posterior is half believed
    prior_votes: float = 4  # guessed: by which a worker's record is drawn to the crowd's

    # Classifiers.
    classifier_smoothing: float = 1e-3  # guessed: the probability that is spread over all classes
    low_quantile: float = 0.02  # guessed: of its probabilities, which bounds that smoothing
    ridge_variances: tuple[float, ...] = (0.3, 1, 3, 10, 30, 100)  # guessed: of the logits
    clear_agreement: float = 2.5  # guessed: standard errors, for a classifier to be used
    most_lone: float = 1.5  # guessed: votes per item, up to which they count as lone
    novelty_luck: float = 3  # guessed: items, added to those where it differs from the labels
    fresh_novelty: float = 0.25  # guessed: those, over the labels' errors: its cap is then 1
    stale_novelty: float = 0.1  # guessed: and below this it is left out
    novelty_power: float = 4  # guessed: by which the cap on its trust falls

    # Gold. The scales of the votes' terms are divided by √(votes per item).
    by_hand: float = 0.2  # guessed: the log-likelihood ratio of even shares to the votes'
    surprising: float = 0.01  # guessed: the level of the tests of gold against the labels
    most_slips: int = 3  # guessed: contradicted labels that are left out
    fewest_voters: int = 3  # guessed: to contradict a gold label
    most_support: float = 0.2  # guessed: the share of the votes that it then has
    most_chance: float = 0.1  # guessed: and its probability without the gold
    record_votes: float = 2  # guessed: per class: what a matrix is worth beside the gold
    power_sd: float = 0.5  # guessed: the prior's scale for the sharpness of the probabilities
    lift_sd: float = 0.2  # guessed: for what is known of the item
    offset_sd: float = 0.5  # guessed: for a class
    crowd_sd: float = 0.2  # guessed: for all the votes
    worker_sd: float = 0.5  # guessed: for one worker's
    record_sd: float = 0.2  # guessed: for the workers' records on the gold
    unseen_mistakes: float = 0.6  # guessed: items, for mistakes that the gold happened to miss
    steepest_slope: float = 2  # guessed: of the gold on the probabilities
    group_clip: float = 1e-3  # guessed: the least probability in the regression by group
    group_scales: tuple[float, ...] = (2.0, 0.5, 2.0, 0.5, 3.0)  # guessed: of its prior
    group_spreads: Pair = (0.15, 3)  # guessed: the range of spreads of the groups' effects
    usual_group_spread: float = 0.7  # guessed: their prior's median
    group_spread_sd: float = 0.7  # guessed: of its log
    unseen_bias: float = 1.5  # guessed: in log-odds, for a group that has no gold
    most_raked: float = 10  # guessed: the most by which raking changes a class's odds

    # Intervals without gold.
    system_bias: float = 0.2  # fitted: by `benchmarks.gate`, the judges' error in a system's rate
    worth_without_gold: float = 20  # guessed: items, in a sample that is as uncertain
    usual_error: float = 0.45  # guessed: 1 - skill, in a crowd that is worth that many
    most_lean: float = 1.5  # guessed: times the variance of such a sample
    least_worth: float = 1e-3  # guessed: of an item, to a point estimate of the shares
    most_shared_luck: float = 0.9  # guessed: the correlation of items within one draw

    # What the diagnosis reports.
    same_source: float = 0.9  # guessed: an overlap at which copies are probably one source
    notable_overlap: float = 0.3  # guessed: one that is worth a note
    contrary_share: float = 0.25  # guessed: of the votes, by workers worse than chance
    overruled_lone: float = 0.3  # guessed: of the lone votes, overruled by a classifier
    gold_margin: float = 0.05  # guessed: within which the advised gold shows the accuracy
    gold_margin_z: float = 1.645  # derived: the normal quantile of a 90% interval
    best_assumed_accuracy: float = 0.9  # guessed: in that advice
    fewest_triples: int = 5  # guessed: items with three workers, to identify a design
    informative_prior: float = 10  # guessed: earlier results, for a prior to know a rate
    items_per_cell: float = 5  # guessed: Cochran's rule, for G² to follow χ²
    misfit_level: float = 0.01  # guessed: of the check of fit
    disputed_distance: float = 1.5  # guessed: of at most 2, between two chains on one item
    disputed_share: float = 0.05  # guessed: of the items, for two modes
    overruled_unanimous: float = 0.1  # guessed: of the unanimous items
    fewest_items: int = 5  # guessed: for either of those
    mirror_margin: float = 0.1  # guessed: of the votes, gained by swapping the classes

    # Choosing votes. Both were picked among two or three values, by `benchmarks.replay`.
    unproven_votes: float = 10  # fitted: checkable votes at which a worker's estimate is half used
    unproven_growth: float = 0.25  # fitted: what a vote that cannot be checked earns in a batch

    # Flags on workers.
    clear_check: float = 0.7  # guessed: how sure the other votes must be to check a vote
    false_flags: float = 0.02  # guessed: the level of each test, over all the workers
    nearly_always: float = 0.9  # guessed: the share of one answer
    near_chance: float = 0.2  # guessed: Cohen's kappa
    well_below: float = 0.6  # guessed: of the others' kappa
    mix_up: float = 0.25  # guessed: how much more often than the others
    many_workers: float = 0.9  # guessed: the quantile of the others' rates that shows their spread
    false_changes: float = 0.05  # guessed: the level of the test of change, over all splits
    distinct_splits: float = 6  # guessed: times the log of a worker's checks
    fewest_checks: int = 10  # guessed: on each side of a change
    least_change: float = 0.1  # guessed: in the share of checks passed
    batch_margin: float = 1.5  # guessed: a hard batch costs the best workers this much more
    stretches: int = 30  # guessed: in which the crowd's ups and downs are measured


CONSTANTS = Constants()
