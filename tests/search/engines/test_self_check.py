"""The check that each machine makes of its own kernels."""

import warnings

import numpy as np
import pytest

from gpuknn.backend.place import HOST
from gpuknn.search.engines import self_check
from gpuknn.search.engines.portable import PortableEngine, PortableSegment


def test_a_sound_engine_passes():
    cases = [self_check.awkward_case(), self_check.awkward_case(3, np.uint8)]
    self_check.check_engine(PortableEngine(HOST), HOST, cases)


@pytest.mark.parametrize("fault", ["last bit", "tie order", "groups", "tree"])
def test_a_faulty_engine_is_caught(fault):
    class Faulty(PortableSegment):
        def nearest(self, batch, k, groups, advance):
            found = super().nearest(batch, k, None if fault == "groups" else groups, advance)
            if fault == "last bit" or (fault == "tree" and self.splits is not None):
                found.rdist[-1, -1] = np.nextafter(found.rdist[-1, -1], 0)
            if fault == "tie order":
                found.indices[:] = np.take_along_axis(
                    found.indices, np.lexsort([-found.indices, found.rdist]), axis=1
                )
            return found

    engine = PortableEngine(HOST)
    engine.prepare = Faulty
    with pytest.raises(self_check.Disagreement, match="where the portable engine gives row"):
        self_check.check_engine(engine, HOST, [self_check.awkward_case()])


def test_a_cause_is_warned_of_once():
    with warnings.catch_warnings(record=True, action="always") as caught:
        for message in ("one cause", "another", "one cause"):
            self_check.warn_once(message)
    assert [str(each.message) for each in caught] == ["one cause", "another"]
