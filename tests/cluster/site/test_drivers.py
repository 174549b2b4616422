"""Drivers that end, die, freeze or wait in the queue, while their workers go on."""

import os
import time
from collections import Counter

import psutil
import pytest

from tests.cluster.site.hosts import QUICK, RUN, SUBMIT

pytestmark = pytest.mark.site
SHORT_DRIVER = {"driver": {"walltime": "00:01:00", "memory": "1GB"}}


def signal_the_driver(site, name):
    owner = site.driver()
    site.on(owner["host"], "bash", "-c", f"kill -{name} {owner['pid']}")


def test_points_of_100_s_under_a_driver_of_60_s_are_each_started_once(site):
    site.prepare(4, 100, {"jobs": 2, **SHORT_DRIVER})
    site.ucmdist(*SUBMIT)
    site.wait_for_the_submitted_sweep()
    site.assert_ends_well()
    assert Counter(point for _, point in site.calls()) == dict.fromkeys("0123", 1)
    assert len(site.jobs("all")) == 2


def test_jobs_keep_their_place_in_a_queue_that_is_longer_than_the_drivers_walltime(site):
    site.prepare(8, profile={"jobs": 2, "job_extra_directives": ["--begin=now+100"]})
    with (site.shared / "profile.toml").open("a") as profile:
        profile.write('driver = { walltime = "00:01:00", job_extra_directives = [] }\n')
    site.ucmdist(*SUBMIT)
    site.wait_for_the_submitted_sweep()
    site.assert_ends_well()
    assert len(site.jobs("all")) == 2


@pytest.mark.parametrize("site", [{"CONF": "Licenses=one:1"}], indirect=True)
def test_a_sweep_ends_where_only_one_job_can_run_at_a_time(site):
    one_at_a_time = {"job_extra_directives": ["--licenses=one"], "timeouts": QUICK}
    site.prepare(12, profile={"jobs": 2, **one_at_a_time, **SHORT_DRIVER})
    site.ucmdist(*SUBMIT)
    site.wait_for_the_submitted_sweep()
    site.assert_ends_well()


def test_workers_with_no_driver_keep_their_results_and_end(site):
    site.prepare(6, 15, {"jobs": 4, "timeouts": QUICK, "cores": 2, "processes": 1})
    site.start(*RUN)
    site.wait_until_all_nodes_work()
    signal_the_driver(site, "KILL")
    site.wait_for(lambda: not site.jobs(), 90)
    assert len(site.jobs("all")) == 4
    assert len(site.calls()) == 3

    site.prepare(7, 15, {"timeouts": QUICK})  # The store grows, and its points get new numbers.
    site.assert_ends_well(site.start(*RUN))
    assert len(site.calls()) == 7
    assert not (site.shared / "s.ucmdist/results").exists()


def test_a_frozen_driver_that_returns_after_its_successor_harms_nothing(site):
    site.prepare(200, 1)
    frozen = site.start(*RUN)
    site.wait_until_all_nodes_work()
    jobs = site.jobs()
    signal_the_driver(site, "STOP")
    assert "is being written" in site.ucmdist(*RUN, host="ctl", status=2)
    (lock,) = site.shared.glob("s.ucmdist/driver-*.json")
    os.utime(lock, (time.time() - 200,) * 2)  # As if it had been frozen for that long.
    before, successor = site.done(), site.start(*RUN, host="ctl")
    site.wait_for(lambda: site.done() > before + 10)

    for process in psutil.Process(frozen.pid).children(recursive=True)[::-1]:
        process.resume()  # nsenter has stopped along with the driver.
    assert frozen.wait(60) == 1
    assert "taken over" in site.output()
    site.assert_ends_well(successor)
    assert sorted(site.jobs("all")) == sorted(jobs)


@pytest.mark.parametrize("site", [{"CONF": "SlurmdTimeout=20"}], indirect=True)
def test_a_driver_that_is_cut_off_makes_way_for_its_successor(site):
    """SLURM gives the node up and starts the job again elsewhere, while the first process lives."""
    site.prepare(150, 1, {"jobs": 1})
    site.ucmdist(*SUBMIT)
    site.wait_for(site.done)
    first, jobs = site.driver(), site.jobs()
    site.script("cut", first["host"])
    before = site.wait_for(
        lambda: (
            "Restarts=1" in site.on("ctl", "scontrol", "show", "job", first["job"]) and site.done()
        )
    )
    site.wait_for(lambda: site.done() > before + 10)
    site.script("mend", first["host"])
    site.wait_for_the_submitted_sweep()
    site.assert_ends_well()
    assert site.jobs("all") == jobs
