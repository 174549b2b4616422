"""Points that are longer than any job."""

import pytest

from tests.cluster.site.hosts import RUN
from tests.tools import load, toy, write_toml

pytestmark = pytest.mark.site


def prepare(site, **parameters):
    site.prepare(1, profile={"jobs": 1, "walltime": "00:01:00"})
    site.sweep = toy("long_walk", parameters)
    write_toml(site.shared / "sweep.toml", site.sweep)


def test_a_point_of_three_walltimes_goes_on_through_a_preemption(site):
    steps = 180
    prepare(site, steps=steps)
    driver = site.start(*RUN)
    site.wait_for(lambda: len(site.calls()) > 80)
    node = site.calls()[-1][0]
    site.on("ctl", "scontrol", "update", f"NodeName={node}", "State=DRAIN", "Reason=preempted")
    site.on("ctl", "scontrol", "requeue", site.job_on(node))
    site.assert_ends_well(driver)
    assert len({node for node, _ in site.calls()}) > 1
    print(f"Repeated: {len(site.calls()) / steps - 1:.1%}")
    assert len(site.calls()) < 1.1 * steps
    assert not (site.shared / "s.ucmdist/checkpoints").exists()


def test_a_point_that_makes_no_progress_from_one_job_to_the_next_fails(site):
    prepare(site, steps=10, stuck_at=3)
    assert "makes no progress" in site.ucmdist(*RUN, status=1)
    assert load(site.store).status == 2
    site.assert_empty_queue()
