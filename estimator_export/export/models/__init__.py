"""One adapter for each kind of model that can be exported."""
