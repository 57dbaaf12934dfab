"""EM's steps are pure functions, so shards of the votes can be anywhere."""

import pickle

import numpy as np
import pytest

from crowd_models.kinds.classes import em
from crowd_models.kinds.classes.specification import specification_of
from tests.reference import BY_MODEL, FACTORIES, tiny

pytestmark = pytest.mark.parametrize("name", BY_MODEL)


def after_two_steps(name):
    specification = specification_of(FACTORIES[name](tiny()))
    return specification, em.run_em(specification, tiny(), max_iter=2, tol=0)


def test_the_statistics_of_shards_add_up(name):
    specification, solution = after_two_steps(name)
    offsets, rows, gold, row = specification.worker_model.emission.votes(tiny())
    shards = (offsets[:2], rows, gold[:1], row), (offsets[1:], rows, gold[1:], row)
    first, second = (em.e_step(solution.estimate, shard) for shard in shards)
    assert first.class_sizes.sum() == pytest.approx(1)
    for field, whole in vars(solution.statistics).items():
        np.testing.assert_allclose(getattr(first + second, field), whole)


def test_neither_step_changes_its_arguments(name):
    specification, solution = after_two_steps(name)
    emission = specification.worker_model.emission
    votes, design = emission.votes(tiny()), emission.design(tiny())
    arguments = specification, solution.estimate.parameters, solution.statistics, design
    before = pickle.dumps((arguments, solution.estimate, votes))
    better = em.m_step(*arguments)
    em.e_step(solution.estimate, votes)
    assert pickle.dumps((arguments, solution.estimate, votes)) == before
    assert not np.allclose(better.table, solution.estimate.table)
