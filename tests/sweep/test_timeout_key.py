import pytest

from tests.tools import toy
from ucmdist.errors import InputError
from ucmdist.sweep.spec import SweepSpec


def test_a_timeout_reaches_a_driver_that_starts_later():
    spec = SweepSpec.read(toy("line", {"a": 1}, timeout=600))
    assert SweepSpec.thaw(spec.freeze()).document.timeout == 600


@pytest.mark.parametrize("timeout", [0, -1, float("nan"), float("inf"), "10", True])
def test_a_timeout_is_a_positive_number(timeout):
    with pytest.raises(InputError, match="timeout = "):
        SweepSpec.read(toy("line", {"a": 1}, timeout=timeout))
