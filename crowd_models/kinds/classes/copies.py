"""Groups of workers who share far more mistakes than their accuracy explains.

If workers err independently, the correlation of two workers' answers is λ_a λ_b, where λ is a
worker's correlation with the true class. The others, o, then reveal the λ of a group g (Spearman's
tetrad rule), with no fit that the group could mislead:

    λ_g² = R_go² / R_oo        overlap = (R_gg - λ_g²) / (1 - λ_g²)

The overlap is the share of their mistakes that members have in common. It is believed only as far
as the evidence goes: each `Ramp` in the constants takes that belief from 0 to 1.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.cluster.hierarchy import linkage
from scipy.sparse import csc_array, csr_array
from scipy.spatial.distance import squareform

from crowd_models.kinds.classes.constants import CONSTANTS
from crowd_models.kinds.classes.data import Annotations
from crowd_models.kinds.classes.tallies import repeats, tally
from crowd_models.stats.twins import Twins, find_twins

_MOST_WORKERS = 150  # the busiest


class Copies(NamedTuple):
    workers: np.ndarray
    overlap: float
    """As far as it is believed."""
    disputes: int
    """The items on which members met, and one of them went against most of the other workers."""
    shared: int
    """Those on which members gave the same such answer."""


class Groups(NamedTuple):
    copies: list[Copies]
    twins: np.ndarray
    """Workers who agree very closely, where the others cannot tell copies from experts."""
    unresolved: float
    """From 0 to 1: how far that is so."""
    camps: list[np.ndarray]
    """Two sets of workers, if the votes cannot show that they follow one truth. Otherwise none."""
    as_one: Twins
    """How far all the workers are twins, so that nobody is left to check them."""


def find_groups(data: Annotations) -> Groups:
    pairs = pairs_of(data)
    groups = clusters(pairs)
    camps = [group for group in groups if _is_a_camp(pairs, group)]
    cleanest = min(camps, key=lambda group: pairs.pooled(group, ~group), default=None)
    sides = [] if cleanest is None else [pairs.workers[cleanest], pairs.workers[~cleanest]]

    copies = []
    unclear = [(0.0, np.zeros(len(pairs.workers), bool))]
    for group, verdict in _suspects(pairs, groups, one_truth=not camps):
        workers = pairs.workers[group]
        disputes, shared = _count_mistakes(data, workers)
        belief = _ramp(shared, CONSTANTS.shared_mistakes)
        if belief * verdict.believed:
            copies.append(Copies(workers, belief * verdict.believed, disputes, shared))
        unclear.append((belief * verdict.unresolved, group))
    charged = np.zeros(len(pairs.workers))
    for each in copies:
        charged[np.isin(pairs.workers, each.workers)] = each.overlap
    unclear += [(1 - charged[each].max(), each) for each in groups if _are_twins(pairs, each)]
    unclear = [
        (part * _ramp(_share(pairs, group), CONSTANTS.swaying_share), group)
        for part, group in unclear
    ]
    unresolved, twins = max(unclear, key=lambda each: each[0])

    as_one = find_twins(data.codes.item, data.codes.worker, data.codes.label)
    return Groups(copies, pairs.workers[twins], unresolved, sorted(sides, key=len), as_one)


class Correlation(NamedTuple):
    value: float
    n: float
    """The number of items behind it, as if each had one answer to a balanced question of two."""

    @property
    def variance(self) -> float:
        return (1 - self.value**2 + 1 / self.n) / self.n


class Pairs(NamedTuple):
    """Tables of workers by workers, over the items that the two share."""

    workers: np.ndarray
    """The positions in the study of those that the tables cover."""
    votes: np.ndarray
    """By worker, without repeats."""
    items: np.ndarray
    covariance: np.ndarray
    scale: np.ndarray
    """What ``covariance`` would be if the two never differed. Both are sums over items."""
    lean: np.ndarray
    """The agreement that comes of favouring the same answers, from 0 to 1."""
    presence: csr_array
    """Who voted on what, items by workers. It has only the items on which two of them met."""

    def pooled(self, first: np.ndarray, second: np.ndarray) -> float:
        """The correlation between the workers of two masks."""
        return _between(self.covariance, first, second) / max(
            _between(self.scale, first, second), 1e-12
        )

    def correlation(
        self, first: np.ndarray, second: np.ndarray, *, alike: bool = False
    ) -> Correlation:
        """Within one mask, or between two that are apart. The m pairs on one item share it, so they
        count as √m; or as one, if they may be ``alike``."""
        present = self.presence @ first
        pairs = (
            present * (self.presence @ second)
            if (first != second).any()
            else present * (present - 1) / 2
        )
        pairs = pairs.round()
        meetings = np.count_nonzero(pairs) if alike else np.sqrt(pairs).sum()
        variety = _between(self.scale, first, second) / max(_between(self.items, first, second), 1)
        return Correlation(self.pooled(first, second), max(2 * variety * meetings, 1e-6))

    def without_pairs_in(self, group: np.ndarray) -> Pairs:
        kept = ~np.outer(group, group)
        return self._replace(
            items=self.items * kept, covariance=self.covariance * kept, scale=self.scale * kept
        )


def _between(table: np.ndarray, first: np.ndarray, second: np.ndarray) -> float:
    return float(_with(table, first) @ second)


def _with(table: np.ndarray, group: np.ndarray) -> np.ndarray:
    """Each worker's sum over the group. Most groups are too small for a product to pay."""
    return table[group].sum(axis=0)


def pairs_of(data: Annotations) -> Pairs:
    workers = _busiest(data)
    n_classes = len(data.classes)
    data = data.select(votes=np.isin(data.codes.worker, workers))
    item = data.codes.item
    label = data.codes.label
    n = len(workers)
    worker = workers.searchsorted(data.codes.worker)
    once = 1 / repeats(data.codes)
    n_items = len(data.items)
    row = worker * n_classes + label

    presence = csc_array((once, (item, worker)), (n_items, n))
    cell = np.unique(item.astype(np.int64) * n_classes + label, return_inverse=True)[1]
    answers = csr_array((once, (worker, cell)), (n, cell.max(initial=0) + 1))
    items = (presence.T @ presence).toarray() * (1 - np.eye(n))
    matches = (answers @ answers.T).toarray() * (items > 0)

    # Each one's answers on the items that the two share: by pair, and by class.
    shared = (csr_array((once, (row, item)), (n * n_classes, n_items)) @ presence).tocoo()
    first, given = np.divmod(shared.coords[0], n_classes)
    second = shared.coords[1]
    own = csr_array((shared.data, (first * n + second, given)), (n * n, n_classes))
    theirs = csr_array((shared.data, (second * n + first, given)), (n * n, n_classes))
    per_item = (items > 0) / np.maximum(items, 1)
    by_chance = (own * theirs).sum(axis=1).reshape(n, n) * per_item
    lean = (by_chance * per_item - 1 / n_classes) / (1 - 1 / n_classes)
    variance = np.maximum(items - (own * own).sum(axis=1).reshape(n, n) * per_item, 0)
    scale = np.sqrt(variance * variance.T)
    meetings = presence.tocsr()[presence.count_nonzero(axis=1) > 1]
    return Pairs(workers, presence.sum(axis=0), items, matches - by_chance, scale, lean, meetings)


def _busiest(data: Annotations) -> np.ndarray:
    """Among the equally busy, those who agree most with the rest, so that names decide nothing."""
    codes = data.codes
    n_workers = len(data.workers)
    votes = np.bincount(codes.worker, 1 / repeats(codes), n_workers).round()
    support = np.bincount(codes.worker, tally(data)[codes.item, codes.label], n_workers)
    busiest = np.lexsort((-support, -votes))[:_MOST_WORKERS]
    return np.sort(busiest[votes[busiest] >= CONSTANTS.fewest_votes])


def clusters(pairs: Pairs) -> list[np.ndarray]:
    """Masks of the groups that average linkage forms, the tightest first, short of everybody."""
    if len(pairs.workers) < 3:
        return []
    distance = 1 - pairs.covariance / (pairs.scale + CONSTANTS.unrelated_items)
    # A tie would go by the workers' order. It goes to the pair that is closer to everybody.
    remoteness = distance.mean(axis=1)
    distance += 1e-8 * np.add.outer(remoteness, remoteness)
    members = list(np.eye(len(distance), dtype=bool))
    for left, right, *_ in linkage(squareform(distance, checks=False), "average"):
        members.append(members[int(left)] | members[int(right)])
    return members[len(distance) : -1]


class Verdict(NamedTuple):
    believed: float
    """The overlap, as far as it is believed."""
    unresolved: float
    """The part that is not believed only because the others may be no yardstick."""


def _suspects(
    pairs: Pairs, groups: list[np.ndarray], one_truth: bool
) -> Iterator[tuple[np.ndarray, Verdict]]:
    """The weightiest group first. Its members then stop vouching for one another."""
    while True:
        verdicts = ((group, _verdict(pairs, group, one_truth)) for group in groups)
        suspects = [(group, verdict) for group, verdict in verdicts if sum(verdict)]
        if not suspects:
            return
        group, verdict = max(suspects, key=lambda each: sum(each[1]) ** 2 * (each[0].sum() - 1))
        yield group, verdict
        groups = [other for other, _ in suspects if not (other & group).any()]
        pairs = pairs.without_pairs_in(group)


def _verdict(pairs: Pairs, group: np.ndarray, one_truth: bool) -> Verdict:
    # Members who seldom meet may have had unlike batches, and two camps have no common yardstick.
    # Then only answers that are nearly identical show anything.
    comparable = one_truth * _ramp(_togetherness(pairs, group), CONSTANTS.together)
    closeness = pairs.pooled(group, group)
    if closeness <= (CONSTANTS.large_overlap if comparable else CONSTANTS.identical)[0]:
        return Verdict(0, 0)
    distinct = _ramp(_distinctness(pairs, group), CONSTANTS.distinct)
    if not distinct:
        return Verdict(0, 0)
    link_value, among_value = _yardstick(pairs, group)
    among_value = max(among_value, CONSTANTS.faint)
    overlap = _overlap(closeness, link_value, among_value)
    if not overlap > CONSTANTS.large_overlap[0]:
        return Verdict(0, 0)
    within = pairs.correlation(group, group)
    link = pairs.correlation(group, ~group)._replace(value=link_value)
    among = pairs.correlation(~group, ~group)._replace(value=among_value)
    ratio = link.value / among.value
    explained = within._replace(value=ratio * link.value)
    variance = explained.variance + 4 * ratio**2 * link.variance + ratio**4 * among.variance
    # The largest of so many pairs' errors would be about this many standard errors by luck.
    by_luck = math.sqrt(2 * math.log(math.comb(len(group), 2)))
    significance = (within.value - explained.value) / math.sqrt(variance) - by_luck
    apparent = (
        min(overlap, 1)
        * _ramp(overlap, CONSTANTS.large_overlap)
        * _ramp(significance, CONSTANTS.significant_overlap)
    )
    apparent *= distinct
    if not apparent or among.n < CONSTANTS.fewest_shared:
        return Verdict(0, 0)

    # Experts would cast the same votes, if the others were asleep or shared their mistakes.
    related = _ramp(among.value / math.sqrt(among.variance), CONSTANTS.related)
    rival = _ramp(_overlap(_typical(pairs, ~group), link.value, within.value), CONSTANTS.rival)
    believed = apparent * max(
        comparable * related * (1 - rival), _ramp(overlap, CONSTANTS.identical)
    )
    # Others who are awake show no correlation either, if nearly every item is of one class.
    lean = np.average(pairs.lean, weights=pairs.scale * np.outer(~group, ~group))
    awake = max(related, _ramp(lean, CONSTANTS.leaning))
    return Verdict(believed, max(apparent * comparable * awake - believed, 0))


def _distinctness(pairs: Pairs, group: np.ndarray) -> float:
    """How far the members are closer to one another than the nearest other worker is to them."""
    links = _with(pairs.covariance, group) / (
        _with(pairs.scale, group) + CONSTANTS.fewest_shared * group.sum()
    )
    nearest = max(links[~group].max(), 0)
    return float((pairs.pooled(group, group) - nearest) / (1 - nearest))


def _yardstick(pairs: Pairs, group: np.ndarray) -> tuple[float, float]:
    """R_go and R_oo, over the same pairs of others: those who meet each other and the group."""
    with_group = _with(pairs.scale, group)
    met = ~group & (with_group > 0)
    of_links = met / np.where(met, with_group, 1)
    links = _with(pairs.covariance, group) * of_links
    # A tetrad is as noisy as the three correlations in it.
    per_item = 1 / (1 + pairs.scale * np.add.outer(of_links, of_links))
    weights = pairs.scale * per_item
    total = max(_between(weights, met, met), 1e-12)
    among = _between(pairs.covariance * per_item * (pairs.scale > 0), met, met) / total
    link = np.einsum("ab,b->a", weights, links) @ links / total
    return math.sqrt(max(link, 0)), among


def _togetherness(pairs: Pairs, group: np.ndarray) -> float:
    return float(_between(pairs.items, group, group) / (group.sum() - 1) / (pairs.votes @ group))


def _overlap(within: float, link: float, among: float) -> float:
    if among <= link**2:
        return 0.0
    explained = link**2 / among
    return (within - explained) / (1 - explained)


def _typical(pairs: Pairs, group: np.ndarray) -> float:
    """The median of its pairs' correlations, which copies inside it leave alone."""
    met = np.outer(group, group) & (pairs.scale > 0)
    correlations = pairs.covariance[met] / pairs.scale[met]
    return float(np.quantile(correlations, 0.5, weights=pairs.scale[met], method="inverted_cdf"))


def _ramp(value: float, ends: tuple[float, float]) -> float:
    return float(np.interp(value, ends, (0, 1)))


def _count_mistakes(data: Annotations, workers: np.ndarray) -> tuple[int, int]:
    """`Copies.disputes` and `Copies.shared`."""
    once = 1 / repeats(data.codes)
    is_member = np.isin(data.codes.worker, workers)
    members = tally(data, once * is_member).round(6)
    others = tally(data, once * ~is_member).round(6)
    present = members.sum(axis=1)
    against = members * (others < others.max(axis=1, keepdims=True))
    disputes = (present >= 2) & against.any(axis=1)
    shared = against.max(axis=1) >= np.maximum(present / 2, 2)
    return int(disputes.sum()), int(shared.sum())


def _share(pairs: Pairs, group: np.ndarray) -> float:
    return float(pairs.votes @ group / max(pairs.votes.sum(), 1))


def _is_a_camp(pairs: Pairs, group: np.ndarray) -> bool:
    """The group agrees, and so do the others, but the two show no sign of following one truth,
    though they meet often enough to."""
    sides = (group, group), (group, ~group), (~group, ~group)
    own, link, theirs = (pairs.pooled(*each) for each in sides)
    # Under one truth, the link would be the root of the product of the other two.
    if min(own, theirs) < CONSTANTS.cohesive or link > math.sqrt(own * theirs) / 2:
        return False
    if _share(pairs, group) < CONSTANTS.swaying_share[1]:
        return False
    # Where workers seldom meet, a side can be a chain of strangers with unlike batches of items.
    if min(pairs.items[np.ix_(*each)].mean() for each in sides) < CONSTANTS.fewest_shared:
        return False
    if min(pairs.pooled(member, group) for member in np.diag(group)[group]) < CONSTANTS.cohesive:
        return False
    errors = [math.sqrt(pairs.correlation(*each, alike=True).variance) for each in sides]
    agree = min(own / errors[0], theirs / errors[2]) > CONSTANTS.related[0]
    return agree and link < 2 * errors[1] and link + 2 * errors[1] < math.sqrt(own * theirs) / 2


def _are_twins(pairs: Pairs, group: np.ndarray) -> bool:
    """They are as one, and the others, who are far from them, do not show them to be experts."""
    if pairs.pooled(group, group) < CONSTANTS.identical[1]:
        return False
    matches = pairs.correlation(group, group, alike=True).n * (group.sum() - 1)
    link = pairs.pooled(group, ~group)
    among = pairs.correlation(~group, ~group)
    is_yardstick = among.value > CONSTANTS.related[1] * math.sqrt(among.variance)
    are_experts = is_yardstick and link**2 >= CONSTANTS.expert_loading * among.value
    return bool(
        matches >= CONSTANTS.fewest_matches and link < CONSTANTS.twins_link and not are_experts
    )
