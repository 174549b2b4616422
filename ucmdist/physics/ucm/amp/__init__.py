"""Approximate message passing for the matched student of one large instance."""
