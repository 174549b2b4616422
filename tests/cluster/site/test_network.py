"""Firewalls, cuts, addresses and clocks."""

import time

import pytest

from tests.cluster.site.hosts import NODES, RUN, SUBMIT
from tests.tools import COMMAND

pytestmark = pytest.mark.site
LOGIN = "10.77.0.3"


def test_no_worker_needs_a_port_that_the_driver_can_reach(site):
    for node in NODES:
        site.firewall(node, f"ip saddr {LOGIN} tcp flags == syn")
    site.prepare(60, profile={"interface": "ib0"})  # Which the login host lacks.
    driver = site.start(*RUN)
    site.wait_until_all_nodes_work()
    for node in NODES:
        ours = [line for line in site.on(node, "ss", "-Hltnp").splitlines() if "python" in line]
        assert all(line.split()[3].startswith("127.0.0.1:") for line in ours)
    site.assert_ends_well(driver)
    assert "has no interface ib0" in site.output()


@pytest.mark.parametrize("own_address", ["127.0.1.1", "10.79.0.3"])
def test_the_scheduler_listens_only_on_the_address_that_leads_to_the_nodes(site, own_address):
    hosts = site.home / "hosts/login/hosts"
    hosts.write_text(hosts.read_text().replace(LOGIN, own_address))
    site.prepare(12, 2, {"jobs": 1})
    driver = site.start(*RUN)
    site.wait_for(site.calls)
    (listening,) = site.on("login", "ss", "-Hltn").splitlines()
    assert listening.split()[3].startswith(f"{LOGIN}:")
    (contact,) = site.shared.glob("s.ucmdist/*.contact")
    assert contact.stat().st_mode & 0o777 == 0o600
    site.assert_ends_well(driver)
    assert not contact.exists()


def test_a_firewall_before_the_scheduler_is_named_within_two_minutes(site):
    site.firewall("login", "ip saddr != 10.77.0.2 iifname en0 tcp flags == syn")
    site.prepare(6)
    began = time.monotonic()
    said = site.ucmdist(*RUN, status=1)
    assert time.monotonic() - began < 120
    assert "cannot reach the scheduler" in said.splitlines()[-1]
    assert "firewall" in said.splitlines()[-1]
    site.assert_empty_queue()


def test_a_login_host_that_is_cut_off_for_two_minutes_loses_nothing(site):
    site.prepare(90)
    driver = site.start(*RUN)
    site.wait_until_all_nodes_work()
    site.script("cut", "login")
    time.sleep(120)
    site.script("mend", "login")
    site.assert_ends_well(driver)


def test_two_cuts_within_one_point_do_not_count_against_it(site):
    site.prepare(1, 125, {"jobs": 1})
    driver = site.start(*RUN)
    ((node, _),) = site.wait_for(site.calls)
    for _ in range(2):
        site.script("cut", node)
        time.sleep(44)
        site.script("mend", node)
        time.sleep(12)
    site.assert_ends_well(driver)


def test_clocks_may_be_minutes_apart(site):
    behind = "env DONT_FAKE_MONOTONIC=1 NO_FAKE_STAT=1 faketime -f {}"
    python = f"{behind.format('-120')} {COMMAND[0]}"
    site.prepare(40, 1, {"jobs": 1, "python": python, "driver": {"python": COMMAND[0]}})
    site.ucmdist(*SUBMIT)
    site.wait_for(site.done)
    ahead = [*behind.format("+180").split(), *COMMAND]
    assert "The driver is running (process" in site.on("login", *ahead, "status", "s")
    # `time.sleep` fails under faketime, and taking the lock needs it.
    shift = "import time; now = time.time; time.time = lambda: now() + 180"
    ahead = [COMMAND[0], "-c", f"{shift}; from ucmdist.cli import main; main()"]
    assert "is being written" in site.on("login", *ahead, *RUN[:4], "--workers=1", status=2)
    site.wait_for_the_submitted_sweep()
    site.assert_ends_well()
