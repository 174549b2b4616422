"""The decisions of a run: which block goes where, whom to blame, and how many jobs to hold.

Events go in and decisions come out. Nothing here reads a clock, does I/O or knows Dask.
"""

from ucmdist.engine.policy.policy import Policy, Settings

__all__ = ["Policy", "Settings"]
