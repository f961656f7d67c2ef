import gc
import sys

import pytest

from estimator_export._base.wire import jsontext


@pytest.mark.parametrize("line", range(6))
def test_the_collector_is_on_after_two_threads_have_parsed(line):
    """Another thread has paused the collector, and switches it on again just as this one reaches each line."""
    lines = iter(range(100))

    def trace(frame, event, _):
        if event == "line" and frame.f_code is jsontext.loads.__code__ and next(lines) == line:
            gc.enable()
        return trace

    previous = sys.gettrace()
    gc.disable()
    sys.settrace(trace)
    try:
        assert jsontext.loads("[NaN, 1]")[1] == 1
        assert next(lines) > line
        assert gc.isenabled()
    finally:
        sys.settrace(previous)
        gc.enable()
