"""Appending to an array, in room that it has to spare."""

from threading import Thread

import numpy as np

from gpuknn.backend.growth import appended


def test_appending_reuses_room_but_never_changes_an_earlier_array():
    start = appended(np.arange(99), np.array([99]))
    first, second = appended(start, np.array([-1])), appended(start, np.array([-2]))
    assert np.shares_memory(start, first)
    assert (len(start), first[-1], second[-1]) == (100, -1, -2)


def test_two_threads_that_append_to_one_array_each_get_their_own_rows():
    start, results = appended(np.arange(99), np.array([99])), {}

    class Overtaken:
        """Rows that are read only once another thread has appended."""

        dtype = start.dtype

        def __len__(self):
            return 1

        def __array__(self, dtype=None, copy=None):
            other = Thread(target=lambda: results.update(other=appended(start, np.array([-2]))))
            other.start()
            other.join()
            return np.array([-1])

    assert (appended(start, Overtaken())[-1], results["other"][-1]) == (-1, -2)
