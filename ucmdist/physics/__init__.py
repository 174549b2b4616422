"""The models that ship with ucmdist. They plug in as those of any other package do."""
