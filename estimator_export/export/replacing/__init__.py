"""`replaces=`: a new model in the place of an old export's numeric part."""
