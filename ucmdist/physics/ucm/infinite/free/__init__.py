"""The student whose units are independent: a saddle point in q, r and its own overlaps."""
