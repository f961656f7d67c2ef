"""Writing SavedModels: signatures, the checks on them, and version folders that appear atomically."""
