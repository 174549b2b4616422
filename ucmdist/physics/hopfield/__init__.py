"""Associative memory: the Hopfield model and the rules that improve it. See docs/hopfield.md."""
