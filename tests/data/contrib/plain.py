"""Results in the form that JSON can hold."""

import numpy as np


def plain(value):
    """Lists for arrays and tuples, and floats with seven digits."""
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, (np.ndarray, np.generic)):
        return plain(value.tolist())
    if isinstance(value, (list, tuple)):
        return [plain(item) for item in value]
    return float("%.7g" % value) if isinstance(value, float) else value
