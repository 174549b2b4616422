"""The student whose units overlap as the teacher's do: one unknown, solved in vector lanes."""
