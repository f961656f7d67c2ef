"""The form of each op that works on strings or makes ids. A sparse or ragged tensor has just one row."""

import re
from typing import Any

import numpy as np
import tensorflow as tf

from estimator_export._tools.convert.script import code
from estimator_export._tools.convert.script.array_forms import dtype_of
from estimator_export._tools.convert.script.code import Code, call, form, listed
from estimator_export._tools.convert.script.translation import Form, NoFormError, Translation
from estimator_export._tools.feature_columns.columns import DEFAULT_HASH_KEY

_POSIX_CLASSES = {
    **{"alpha": "a-zA-Z", "digit": "0-9", "alnum": "a-zA-Z0-9", "upper": "A-Z", "lower": "a-z", "word": r"\w"},
    **{"space": r"\s", "blank": r" \t", "punct": r"!-/:-@\[-`{-~", "xdigit": "0-9a-fA-F", "ascii": r"\x00-\x7f"},
    **{"cntrl": r"\x00-\x1f\x7f", "print": " -~", "graph": "!-~"},
}
_REGEX_TOKEN = re.compile(r"\\x\{[0-9A-Fa-f]+\}|\[:\^?\w+:\]|\\.|\[\^?\]?|.", re.DOTALL)
_RE2_SPACE = r"\t\n\f\r "


def table(entries: dict[Any, Any], hint: str) -> Code:
    """A constant that holds a dict, in the shortest way."""
    if list(entries.values()) == list(range(len(entries))):
        return code.data(hint, "numbered([", (code.spelled(code.readable(key)) for key in entries), "])")
    if entries.keys() == set(range(len(entries))) and isinstance(entries[0], bytes):
        labels = (code.spelled(code.readable(entries[at])) for at in range(len(entries)))
        return code.data("classes", "dict(enumerate(strings([", labels, "])))")
    return code.data(hint, "{", (f"{code.spelled(key)}: {code.spelled(value)}" for key, value in entries.items()), "}")


def of_one_row(values: Code, part: str) -> Code:
    """The "indices", "values", "shape" or "splits" of a sparse or ragged tensor."""
    forms = {"indices": "row_indices({})", "shape": "np.array([1, len({})])", "splits": "np.array([0, len({})])"}
    return values if part == "values" else form(forms[part], values, hint=part)


def python_pattern(op: tf.Operation, pattern: bytes) -> str:
    """An RE2 pattern for Python's `re`, under `re.ASCII`."""
    text = pattern.decode()
    is_multiline = bool(re.search(r"\(\?[a-zA-Z]*m", text))
    parts, in_class = [], False
    for token in _REGEX_TOKEN.findall(text):
        if token in (r"\p", r"\P", r"\C", r"\Q") or token.startswith("[:^"):
            raise NoFormError(op, f" with {token} in its pattern")
        if token.startswith(r"\x{"):
            token = rf"\U{int(token[3:-1], 16):08x}"
        elif in_class and token.startswith("[:"):
            token = _POSIX_CLASSES[token[2:-2]]
        elif token == r"\s":
            token = _RE2_SPACE if in_class else f"[{_RE2_SPACE}]"
        elif in_class and token.startswith("["):  # Python would take it for a nested set.
            in_class, token = not token.endswith("]"), f"\\{token}"
        elif in_class:
            in_class = token != "]"
            token = f"\\{token}" if token in "&~|" else token
        elif token.startswith("["):
            in_class = True
        elif token == r"\z" or (token == "$" and not is_multiline):
            token = r"\Z"
        elif token == r"\S":
            token = f"[^{_RE2_SPACE}]"
        parts.append(token)
    try:
        return re.compile("".join(parts), re.ASCII).pattern
    except re.error as error:
        raise NoFormError(op, f" with a pattern that Python cannot read ({error})") from error


def _setting(t: Translation, op: tf.Operation, name: str, at: int) -> bytes:
    """An attribute of an op's static form, which the other form takes as an input."""
    return op.get_attr(name) if op.type.startswith("Static") else t.setting(op.inputs[at])


def _regex_replace(t: Translation, tensor: tf.Tensor) -> Code:
    op = tensor.op
    pattern = python_pattern(op, _setting(t, op, "pattern", 1))
    rewrite = re.sub(
        r"\\(\\|(\d))", lambda it: rf"\g<{it[2]}>" if it[2] else it[0], _setting(t, op, "rewrite", 2).decode()
    )
    count = () if op.get_attr("replace_global") else (1,)
    return call("regex_replace", t.of(op.inputs[0]), pattern, rewrite, *count, hint="texts")


def _regex_matches(t: Translation, tensor: tf.Tensor) -> Code:
    op = tensor.op
    return call("regex_matches", t.of(op.inputs[0]), python_pattern(op, _setting(t, op, "pattern", 1)), hint="matches")


def _change_case(t: Translation, tensor: tf.Tensor) -> Code:
    op = tensor.op
    name = op.type.removeprefix("String").lower() + ("_unicode" if op.get_attr("encoding") else "")
    return call(name, t.of(op.inputs[0]), hint="texts")


def _unit(op: tf.Operation) -> dict[str, Any]:
    return {"in_characters": True} if op.get_attr("unit") == b"UTF8_CHAR" else {}


def _substring(t: Translation, tensor: tf.Tensor) -> Code:
    texts, start, length = tensor.op.inputs
    if start.shape.rank != 0:
        raise NoFormError(tensor.op, " with several positions")
    return call("substring", t.of(texts), t.of(start), t.of(length), hint="texts", **_unit(tensor.op))


def _as_string(t: Translation, tensor: tf.Tensor) -> Code:
    op, (values,) = tensor.op, tensor.op.inputs
    if values.dtype == tf.string and op.get_attr("width") < 0:
        return t.of(values)
    if not (values.dtype.is_integer or values.dtype.is_floating):
        raise NoFormError(op, f" of {values.dtype.name} values")
    width, precision = op.get_attr("width"), op.get_attr("precision")
    letter = b"d" if values.dtype.is_integer else b"g" if op.get_attr("shortest") else b"f"
    spelling = b"%" + op.get_attr("fill") + (b"%d" % width if width >= 0 else b"")
    spelling += (b".%d" % precision if precision >= 0 else b"") + (b"e" if op.get_attr("scientific") else letter)
    return call("as_string", t.of(values), *([spelling] if spelling != b"%d" else []), hint="texts")


def _to_number(t: Translation, tensor: tf.Tensor) -> Code:
    dtype = tensor.dtype.name
    return form(
        "each(lambda text: to_number(text, {}), {}, {})", dtype, t.of(tensor.op.inputs[0]), dtype, hint="numbers"
    )


def _reduce_join(t: Translation, tensor: tf.Tensor) -> Code:
    op = tensor.op
    axes = np.ravel(t.setting(op.inputs[1])).tolist()
    if len(axes) != 1:
        raise NoFormError(op, " over several axes")
    joined = call("join_along", t.of(op.inputs[0]), axes[0], op.get_attr("separator"), hint="texts")
    return call("np.expand_dims", joined, axes[0]) if op.get_attr("keep_dims") else joined


def _split(t: Translation, tensor: tf.Tensor) -> Code:
    op = tensor.op
    texts, separator = t.of(op.inputs[0]), t.setting(op.inputs[1])
    if op.type == "StringSplitV2":
        most = op.get_attr("maxsplit")
        parts = call("split", texts, *([separator or None] if separator or most > 0 else []), *[most] * (most > 0))
    elif separator:
        parts = call("split_at_any", texts, separator, skip_empty=op.get_attr("skip_empty"))
    else:
        parts = call("split_bytes", texts)
    return of_one_row(code.step(parts, "tokens"), ("indices", "values", "shape")[tensor.value_index])


def _ngrams(t: Translation, tensor: tf.Tensor) -> Code:
    op = tensor.op
    if op.get_attr("pad_width"):
        raise NoFormError(op, " with padding")
    options: dict[str, Any] = {"keep_short": True} if op.get_attr("preserve_short_sequences") else {}
    found = call("ngrams", t.of(op.inputs[0]), op.get_attr("ngram_widths"), op.get_attr("separator"), **options)
    return of_one_row(code.step(found, "tokens"), ("values", "splits")[tensor.value_index])


def _unicode_decode(t: Translation, tensor: tf.Tensor) -> Code:
    op = tensor.op
    settings = [op.get_attr(name) for name in ("errors", "replacement_char", "replace_control_characters")]
    if op.get_attr("input_encoding").upper() not in (b"UTF-8", b"UTF8") or settings != [b"replace", 0xFFFD, False]:
        raise NoFormError(op, " with these settings")
    return of_one_row(call("code_points", t.of(op.inputs[0])), ("splits", "values")[tensor.value_index])


def _unicode_encode(t: Translation, tensor: tf.Tensor) -> Code:
    """As `tf.strings.unicode_split` uses it, with one character in each string."""
    points = tensor.op.inputs[0]
    while (maker := t.source(points).op).type in ("Reshape", "ExpandDims"):
        points = maker.inputs[0]
    if maker.type != "UnicodeDecode" or t.source(tensor.op.inputs[1]).op is maker:
        raise NoFormError(tensor.op)
    return call("characters", t.of(points), hint="tokens")


def _decode_raw(t: Translation, tensor: tf.Tensor) -> Code:
    dtype = np.dtype(tensor.dtype.as_numpy_dtype).newbyteorder("<" if tensor.op.get_attr("little_endian") else ">")
    texts = t.of(tensor.op.inputs[0])
    template = "np.frombuffer(b''.join(strings({}).flat), {}).reshape(*np.shape({}), -1)"
    return form(template, texts, dtype.str, texts, hint="numbers")


def _decode_csv(t: Translation, tensor: tf.Tensor) -> Code:
    op = tensor.op
    fields = []
    for default in op.inputs[1:]:
        values = np.ravel(np.array(t.setting(default), default.dtype.as_numpy_dtype))
        given = f", {code.spelled(code.readable(values[0]))}" if values.size else ""
        fields.append(f"Field({default.dtype.name!r}, (){given})")
    settings = {
        "delimiter": (op.get_attr("field_delim").decode("latin-1"), ","),
        "quotes": (op.get_attr("use_quote_delim"), True),
        "missing": (op.get_attr("na_value"), b""),
        "selected": (op.get_attr("select_cols"), []),
    }
    options = {name: value for name, (value, usual) in settings.items() if value != usual}
    cells = call("read_csv", t.of(op.inputs[0]), code.data("columns", "[", fields, "]"), **options)
    return form("{}[{}]", code.step(cells, "cells"), tensor.value_index)


def _look_up(t: Translation, tensor: tf.Tensor) -> Code:
    _, keys, default = tensor.op.inputs
    dtype = () if tensor.dtype == tf.int64 else (dtype_of(tensor),)
    entries = table(t.table(tensor.op), "vocabulary")
    hint = "labels" if tensor.dtype == tf.string else "ids"
    return call("look_up", t.of(keys), entries, t.of(default), *dtype, hint=hint)


def _cross(t: Translation, tensor: tf.Tensor) -> Code:
    op = tensor.op
    if op.type != "SparseCross" or not op.get_attr("hashed_output"):
        raise NoFormError(op, " that is not hashed")
    count, key = op.get_attr("N"), op.get_attr("hash_key") % 2**64
    parts = listed(map(t.of, [*op.inputs[count : 2 * count], *op.inputs[3 * count :]]))
    ids = call(
        "crossed", parts, op.get_attr("num_buckets") or 2**63 - 1, *[key] * (key != DEFAULT_HASH_KEY), hint="ids"
    )
    return of_one_row(ids, ("indices", "values", "shape")[tensor.value_index])


def _sparse_to_dense(t: Translation, tensor: tf.Tensor) -> Code:
    indices, shape, values, padding = tensor.op.inputs
    if t.of(indices).template == "row_indices({})" and t.source(shape).op is t.source(indices).op:
        return form("{}[np.newaxis]", t.of(values), hint=t.of(values).hint)
    return call("to_dense", t.of(indices), t.plain(shape), t.of(values), t.of(padding), hint="padded")


def _ragged_to_dense(t: Translation, tensor: tf.Tensor) -> Code:
    shape, values, padding = tensor.op.inputs[:3]
    kinds = [kind for kind in tensor.op.get_attr("row_partition_types") if kind != b"FIRST_DIM_SIZE"]
    sizes = np.ravel(t.setting(shape)).tolist()
    if len(kinds) != 1 or any(size != -1 for size in sizes[2:]):
        raise NoFormError(tensor.op, " with several ragged axes")
    row = t.of(values)
    if len(sizes) < 2 or sizes[1] == -1:
        return form("{}[np.newaxis]", row, hint=row.hint)
    return call("to_length", row, sizes[1], t.of(padding), hint=row.hint)


def _simple(function: str, *attributes: str, hint: str = "texts") -> Form:
    """A function of an op's first input and some of its attributes."""
    return lambda t, tensor: call(function, t.of(tensor.op.inputs[0]), *map(tensor.op.get_attr, attributes), hint=hint)


FORMS: dict[str, Form] = {
    **dict.fromkeys(("StaticRegexReplace", "RegexReplace"), _regex_replace),
    **dict.fromkeys(("StaticRegexFullMatch", "RegexFullMatch"), _regex_matches),
    **dict.fromkeys(("StringLower", "StringUpper"), _change_case),
    **dict.fromkeys(("StringSplit", "StringSplitV2"), _split),
    "AsString": _as_string,
    "Bucketize": _simple("bucketized", "boundaries", hint="ids"),
    "DecodeBase64": lambda t, tensor: form("each(from_base64, {})", t.of(tensor.op.inputs[0]), hint="decoded"),
    "DecodeCSV": _decode_csv,
    "DecodeRaw": _decode_raw,
    "LookupTableFindV2": _look_up,
    "RaggedTensorToTensor": _ragged_to_dense,
    "ReduceJoin": _reduce_join,
    "SparseCross": _cross,
    "SparseToDense": _sparse_to_dense,
    "StringJoin": lambda t, tensor: call("join", listed(map(t.of, tensor.op.inputs)), tensor.op.get_attr("separator")),
    "StringLength": lambda t, tensor: call("lengths", t.of(tensor.op.inputs[0]), **_unit(tensor.op)),
    "StringNGrams": _ngrams,
    "StringStrip": _simple("strip"),
    "StringToHashBucketFast": _simple("hashed", "num_buckets", hint="ids"),
    "StringToNumber": _to_number,
    "Substr": _substring,
    "UnicodeDecode": _unicode_decode,
    "UnicodeEncode": _unicode_encode,
}
