"""One job that holds the driver and all workers, and `check` on sites that need it."""

import shlex

import pytest

from tests.cluster.site.hosts import NODES, SUBMIT
from tests.tools import COMMAND

pytestmark = pytest.mark.site
ONE_JOB = {"jobs": 1, "nodes": 3}


def forbid_sbatch_on_the_nodes(site):
    for node in NODES:
        site.on(node, "sh", "-c", 'mount --bind /dev/null "$(command -v sbatch)"')


@pytest.mark.parametrize("site", [{"CPUS": "4"}], indirect=True)
@pytest.mark.parametrize(
    ("asked", "options", "nodes", "workers"),
    [
        (["-N3"], [], 3, 3),
        (["-N2", "-n6", "--mem-per-cpu=500"], [], 2, 6),
        (["-c3"], [], 1, 3),
        (["-N3"], ["--workers=2"], 1, 2),
    ],
)
def test_a_run_inside_a_job_uses_all_its_nodes_and_only_its_cores(
    site, asked, options, nodes, workers
):
    site.prepare(10 * workers, 2)
    command = shlex.join([*COMMAND, "run", "sweep.toml", "--out", "s", *options])
    site.on("login", "sbatch", "--wait", *asked, "--output=job.txt", f"--wrap={command}")
    site.assert_ends_well()
    assert len({node for node, _ in site.calls()}) == nodes
    counts = [
        int(line.split()[-1]) for line in site.output("job").splitlines() if "workers" in line
    ]
    assert max(counts) == workers


def test_one_job_requeues_itself_until_the_sweep_is_done_and_survives_a_node(site):
    forbid_sbatch_on_the_nodes(site)
    site.prepare(90, 4, {**ONE_JOB, "walltime": "00:01:00"}, bad_node="n3", how="illegal")
    site.ucmdist(*SUBMIT)
    site.wait_for_the_submitted_sweep()
    site.assert_ends_well()
    (job,) = site.jobs("all", drivers=True)
    assert "Restarts=0" not in site.on("ctl", "scontrol", "show", "job", job)
    assert not site.jobs("all")


def test_one_job_that_can_finish_no_point_does_not_requeue_for_ever(site):
    site.prepare(2, 600, {**ONE_JOB, "walltime": "00:01:00"})
    site.ucmdist(*SUBMIT)
    assert "Raise `walltime`" in site.ucmdist("status", "s", "--watch")
    site.assert_empty_queue()


def verdicts(said):
    return [line.split(". ")[0] for line in said.splitlines() if line.startswith(("OK", "FAILED"))]


def test_check_finds_that_nodes_have_no_sbatch_and_what_works_instead(site):
    forbid_sbatch_on_the_nodes(site)
    site.prepare(1, profile={"interface": "ib0"})
    said = site.ucmdist("check", "profile.toml", status=1)
    assert verdicts(said) == [
        "OK: ucmdist run --cluster",
        "FAILED: ucmdist submit",
        "OK: ucmdist submit, with `nodes` in place of `jobs`",
    ], said
    assert "there is no sbatch on n" in said
    site.assert_empty_queue()


def test_check_finds_that_the_nodes_do_not_see_the_folder(site):
    site.prepare(1)
    check = [*COMMAND, "check", site.shared / "profile.toml"]
    said = site.on("login", "env", "--chdir=/tmp", *check, status=1)
    assert [verdict.partition(":")[0] for verdict in verdicts(said)] == ["FAILED"] * 3
    assert said.partition("FAILED")[2].count("Keep the store on a file system") >= 3
    site.assert_empty_queue()
