"""The replica theory of infinitely wide trees. The equations are in docs/ucm-theory.md."""
