"""Writing SavedModels: their signatures, the check on them, and version folders that appear in one step."""
