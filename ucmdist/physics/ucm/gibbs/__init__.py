"""Gibbs sampling of students with N inputs. The method is described in docs/ucm-gibbs.md."""
