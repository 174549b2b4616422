"""Sweeps whose results decide which points they ask for. Nothing here does I/O.

Each request follows from the results of points that were themselves requested, and none is taken
back. So the requests end up the same in whatever order the results come, and a run resumes by
working them out again from the store.
"""
