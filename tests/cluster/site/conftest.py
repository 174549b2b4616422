import os

import pytest

from tests.cluster.site.hosts import obstacle, running_site


@pytest.fixture
def site(request):
    """A site of this test's own. An indirect parameter gives variables for slurm/site.sh."""
    if reason := obstacle():
        (pytest.fail if os.environ.get("UCMDIST_REQUIRE_SLURM") else pytest.skip)(reason)
    with running_site(**getattr(request, "param", {})) as started:
        yield started
