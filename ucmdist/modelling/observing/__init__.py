"""Observe which of the user's files a model uses."""
