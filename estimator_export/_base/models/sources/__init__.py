"""Any graph that an owner still has, as a SavedModel that TF Serving's loader takes."""
