"""How the JSON file describes a feature column's ids and weights."""

from typing import Any

from estimator_export._tools.feature_columns import columns

_FINGERPRINT = "FarmHash Fingerprint64 of the text (an integer in decimal), as unsigned, modulo the number of buckets"
_BUCKET = "how many boundaries are at most the normalized value, as float32; plus (boundaries + 1) * its position"
_CROSS_HASH = (
    "For each way to take one value from every part, in unsigned 64-bit arithmetic: start with h = 0xDECAFCAFFE, and "
    "for each part set h = mix(mix((h ^ K ^ mix(v * K) * K) * K) * K), where K = 0xC6A4A7935BD1E995, "
    "mix(n) = n ^ (n >> 47), and v is an integer itself or a string's FarmHash Fingerprint64. The id is h modulo the "
    "number of buckets. An unknown value's id of -1 is crossed like any other. Parts of kind 'raw' that the Estimator "
    "was given as dense tensors go after all the others."
)


def of_weights(key: str) -> dict[str, Any]:
    return {"kind": "weights", "feature": key, "padding": 0.0, "layout": "one weight in the place of each id"}


def of_ids(column: columns.Ids | str) -> dict[str, Any]:
    """A column, or the key of a feature that is crossed as it is."""
    if isinstance(column, str):
        return {"kind": "raw", "feature": column}
    if isinstance(column, columns.Crossed):
        return {
            "kind": "crossed",
            "parts": list(map(of_ids, column.parts)),
            "buckets": column.size,
            "hash": _CROSS_HASH,
        }
    if isinstance(column, columns.Buckets):
        return {
            "kind": "bucketized",
            "feature": column.source.key,
            "normalizer": str(column.source.normalizer),
            "boundaries": list(column.boundaries),
            "id": _BUCKET,
        }
    feature = {"feature": column.key, "feature_dtype": column.dtype, "missing_if_dense": columns.blank(column.dtype)}
    if isinstance(column, columns.Identity):
        return {"kind": "identity", **feature, "buckets": column.size, "out_of_range_id": column.default}
    if isinstance(column, columns.Hashed):
        return {"kind": "hashed", **feature, "buckets": column.size, "hash": _FINGERPRINT}
    known = {"kind": "vocabulary", **feature, "vocabulary": list(column.values), "oov_buckets": column.oov_buckets}
    if column.oov_buckets:
        return {**known, "first_oov_id": len(column.values), "hash": _FINGERPRINT}
    return {**known, "unknown_id": column.default}
