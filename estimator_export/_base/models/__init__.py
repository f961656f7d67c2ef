"""Opening any model, and predicting with one."""
