"""Which old names there were, where each is now, and what to use for those that are gone."""
