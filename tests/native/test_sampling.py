import numpy as np
import pytest
from scipy import stats

from fastprox.native import SAMPLINGS, Sampler


def draw(size, sampling, pieces, seed=0):
    sampler = Sampler.create(size, sampling, seed)
    blocks = [np.empty(count, np.int64) for count in pieces]
    for block in blocks:
        sampler.fill(block)
    return np.concatenate(blocks)


@pytest.mark.parametrize("sampling", SAMPLINGS)
def test_draws_do_not_depend_on_the_blocks(sampling):
    assert np.array_equal(draw(7, sampling, [100]), draw(7, sampling, [1, 6, 50, 0, 43]))


def test_random_pairs_are_uniform_and_seeds_are_unrelated():
    first, second = draw(7, "random", [50_000]), draw(7, "random", [50_000], seed=1)
    assert stats.chisquare(np.bincount(7 * first[::2] + first[1::2])).pvalue > 1e-3
    assert stats.chisquare(np.bincount(7 * first + second)).pvalue > 1e-3


def test_shuffling_gives_every_order_equally_often():
    passes = draw(4, "shuffle", [48_000]).reshape(-1, 4)
    assert (np.sort(passes) == np.arange(4)).all()
    counts = np.unique(passes, axis=0, return_counts=True)[1]
    assert len(counts) == 24
    assert stats.chisquare(counts).pvalue > 1e-3


def test_cyclic_goes_in_order():
    assert draw(3, "cyclic", [7]).tolist() == [0, 1, 2, 0, 1, 2, 0]
