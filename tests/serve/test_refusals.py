import gc
import io
import weakref

import pytest

from estimator_export import RequestError
from estimator_export._base.runtime.engines.base import Code
from estimator_export._tools.serve.failures import Refusal, as_refusal


@pytest.mark.parametrize("fault", [Refusal(Code.UNAVAILABLE, "Full."), RequestError("Wrong.")])
def test_a_refused_body_is_freed_without_the_garbage_collector(fault):
    def read(body):
        try:
            body.getvalue().index(b"absent")
        except ValueError as error:
            raise fault from error

    body = io.BytesIO()
    held = weakref.ref(body)
    gc.disable()
    try:
        try:
            read(body)
        except Exception as error:
            refusal = as_refusal(error)
        del body
        assert held() is None
    finally:
        gc.enable()
    assert str(refusal) == str(fault)
