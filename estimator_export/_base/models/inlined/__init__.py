"""An export with its calls inlined, so that any tensor can be found, fed and tried on samples."""
