"""Generated code has no bounds checks, so its loops are checked here before they become code."""

import numpy as np
import pytest

import fastprox as fp
from fastprox.autodiff import runner
from fastprox.autodiff.layout import rounded_up
from fastprox.autodiff.nest import Transposition
from tests.autodiff.test_gradients import random_composition


def reaches(call, lanes, table):
    """Each pointer's number, and the first and last entry that whole vectors touch through it."""
    nest = call.loop
    if isinstance(nest, Transposition):
        yield 0, 0, (nest.rows - 1) * nest.stride + nest.tile - 1
        yield 1, 0, rounded_up(nest.rows, lanes) * nest.tile - 1
        return
    for statement in nest.statements:
        for place in statement.places():
            low = high = place.offset
            for axis, extent in enumerate(statement.extents):
                indices = np.arange(rounded_up(extent, lanes) if axis == nest.axis else extent)
                if axis == 0 and place.lookup is not None:
                    indices = table[place.lookup :][:extent]
                moves = indices * place.strides[axis]
                low, high = low + moves.min(), high + moves.max()
            yield place.buffer, low, high


@pytest.mark.parametrize("lanes", [4, 8, 16])
def test_every_access_stays_within_its_array(lanes, monkeypatch):
    monkeypatch.setattr(runner, "lane_count", lambda dtype: lanes)
    monkeypatch.setattr(runner, "_routine", runner._routine.__wrapped__)
    monkeypatch.setattr(runner.Routine, "create", lambda emit, plan: plan)
    for seed in range(12):
        function, params, X = random_composition(seed)
        f = fp.ModelFit(fp.Model(function, params), X, np.zeros((len(X), 10)))
        for job in ("sweep", "step"):
            made = f._traced.runner(job, f._data, f.dtype, 1)
            schedule, padded = made.routine.schedule, f._traced.arrangement(f.dtype).length
            lengths = dict(schedule.stacked, scratch=made.scratch.shape[1])
            lengths.update(parameter=padded, gradient=padded, constant=made.constants.size)
            lengths.update(x=made.x.size - X[1:].size, y=made.y.size - 10 * len(X[1:]))
            for call in schedule.calls:
                for slot, low, high in reaches(call, lanes, made.table):
                    if call.pointers[slot]:
                        region, start = call.pointers[slot]
                        assert 0 <= start + low <= start + high < lengths[region], (seed, job)
