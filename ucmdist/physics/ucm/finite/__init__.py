"""The exact theory of a matched student of finite width. The method is in docs/ucm-finite.md."""
