"""Let a point save its state, and go on from it."""
