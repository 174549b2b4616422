"""A total that grows while the run goes on."""

import numpy as np

from ucmdist.engine.policy import Policy, Settings, messages
from ucmdist.engine.policy.blocks import Block


def block(*points):
    return Block(np.array(points), np.ones(len(points)))


def decided(policy, now, kind):
    return [each for each in policy.handle(messages.Tick(now)) if isinstance(each, kind)]


def test_an_idle_job_is_kept_for_a_while_and_takes_the_added_points():
    policy = Policy(1, 8, Settings(jobs=2), "a", has_results=False, may_grow=True)
    policy.handle(messages.PointsRead(block(0)))
    for name in "ab":
        policy.handle(messages.WorkerJoined(messages.WorkerInfo(name, "n0", 1)))
    (first,) = decided(policy, 0, messages.Start)
    assert not decided(policy, 30, messages.Release)

    policy.handle(messages.TaskFinished(first.task.id, block(0), 30.0))
    policy.handle(messages.PointsAdded(block(5, 6)))
    assert not policy.finished
    short, long = decided(policy, 31, messages.Start)
    policy.handle(messages.TaskFinished(short.task.id, short.task.block, 1.0))
    assert not decided(policy, 32, messages.Release)
    assert decided(policy, 100, messages.Release) == [messages.Release(short.task.worker)]
    policy.handle(messages.TaskFinished(long.task.id, long.task.block, 70.0))
    assert policy.finished
