"""Find a model, take a copy of its code, and load that in any process."""
