"""Ultrametric committee machines: the theory at infinite and finite width, and the simulator."""
