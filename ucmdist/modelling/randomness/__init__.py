"""Give each point random streams of its own, in every generator that it draws from."""
