"""Where gcloud and TF Serving read the same JSON differently."""

import dataclasses


@dataclasses.dataclass(frozen=True)
class Dialect:
    """The rules of one protocol."""

    checks_shapes: bool
    """A value must have exactly the declared shape. Otherwise the server's own, wider rule applies."""
    whole_floats: bool
    """`3.0` may stand for the integer 3."""
    omits_defaults: bool
    """An input that the graph can do without may be left out."""
    mixes_rows: bool
    """Bare and named instances may share a request."""
    builds_records: bool
    """An instance may name the features of a `tf.Example`, in place of holding the record."""
    row_per_instance: bool
    """A reply has one row for each instance. Otherwise the outputs need only agree with each other."""
    names_lone_output: bool
    """A row is an object even when the signature has one output."""
    short_floats: bool
    """A float32 is written with 6 or 9 digits, and not widened to a double."""


GCLOUD = Dialect(
    checks_shapes=True,
    whole_floats=True,
    omits_defaults=True,
    mixes_rows=True,
    builds_records=True,
    row_per_instance=True,
    names_lone_output=True,
    short_floats=False,
)
TF_SERVING = Dialect(
    checks_shapes=False,
    whole_floats=False,
    omits_defaults=False,
    mixes_rows=False,
    builds_records=False,
    row_per_instance=False,
    names_lone_output=False,
    short_floats=True,
)
VERTEX = dataclasses.replace(TF_SERVING, whole_floats=True)
"""Vertex AI carries an instance as a `google.protobuf.Value`, in which every number is a double."""
