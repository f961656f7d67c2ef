"""A script is run on trial instances, and is written only if it gives the export's replies."""

import base64
import collections
import contextlib
import dataclasses
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from estimator_export._base.checks import answers, compare, edge_values
from estimator_export._base.checks.probe import largest_batch
from estimator_export._base.graph import ops
from estimator_export._base.graph.building.tensors import nodes_behind
from estimator_export._base.graph.graph import tensor_name
from estimator_export._base.models.batching import Row
from estimator_export._base.models.inlined.trials import Trial
from estimator_export._base.wire import arrays, jsontext
from estimator_export._base.wire.file_kinds import JPEG_START
from estimator_export._base.wire.instances import Feeds
from estimator_export._base.wire.signature import Signature
from estimator_export._tools.convert.checks.edge_cases import seen_values
from estimator_export._tools.convert.convertible import Convertible
from estimator_export._tools.convert.formats import Format
from estimator_export._tools.convert.script import source
from estimator_export._tools.convert.script.code import Code, call, constant, form
from estimator_export._tools.convert.script.program import Program, Programmer
from estimator_export.errors import Error, ExportError, first_line, needs_extra

_NEAR = 0.05
_JPEG_STARTS = (JPEG_START, base64.urlsafe_b64encode(JPEG_START))
_JPEG_SHARE = 0.02
"""Of the pixels' range: how far two JPEG decoders may be apart on average."""
_ONE_LEVEL, _ROUNDED_SHARE = 0.01, 0.01
"""Of the pixels' range, and of the pixels: a resize that rounds may round a few halves the other way."""
_LONGEST_SHOWN = 200
_OUT_OF_RANGE = "must stay within the range of the instances that it was converted with"
_EXTREME = {"NaN": "np.isnan({})", "infinite": "np.isinf({})", "huge": "abs(np.float64({})) >= {}"}


class _Replies:
    """The export's and the script's replies to some trials, by output."""

    def __init__(self) -> None:
        self.trials: list[Trial] = []
        self.wanted: dict[str, list[np.ndarray]] = collections.defaultdict(list)
        self.got: dict[str, list[np.ndarray]] = collections.defaultdict(list)

    def add(self, signature: Signature, trial: Trial, reply: Row) -> None:
        assert trial.reply is not None
        self.trials.append(trial)
        for name, info in signature.outputs.items():
            self.wanted[name].append(arrays.from_json(trial.reply[name], info.dtype))
            self.got[name].append(arrays.from_json(reply[name], info.dtype))

    @property
    def largest(self) -> float:
        """The largest difference between their floats."""
        floats = (name for name, rows in self.wanted.items() if compare.is_float(rows[0]))
        return max(
            (compare.measure(self.wanted[one], self.got[one], 0, equal_nan=True).largest for one in floats), default=0
        )


class _Loaded:
    """A script's functions, on a file that is not in its place yet.

    Attributes:
        inputs: What the file got for the last instance.
    """

    def __init__(self, program: Program, format: Format, file: Path) -> None:
        self._names: dict[str, Any] = {"__name__": "script", "__file__": str(file.with_name("script.py"))}
        with needs_extra("script", "Checking this script"):
            exec(compile(source.write(program, format, file.name, ""), "<script>", "exec"), self._names)
        run = self._names[f"run_{format.key}"]
        self.inputs: Feeds = {}

        def watched(path: Path, inputs: Feeds, dtypes: dict[str, str]) -> Feeds:
            self.inputs = inputs
            return run(path, inputs, dtypes)

        self._names[f"run_{format.key}"] = watched

    def reply(self, instance: object) -> Row | Exception:
        try:
            with np.errstate(all="ignore"):
                return self._names["predict_one"](instance)
        except Exception as error:  # Each runtime and decoder has error types of its own.
            return error

    def answered(self, trials: Sequence[Trial]) -> list[Trial]:
        return [trial for trial in trials if isinstance(self.reply(trial.instance), dict)]

    def close(self) -> None:
        self._names.clear()  # Its functions and the loaded file refer to each other.


class ScriptCheck:
    """Makes the text of a script.

    Args:
        file: The converted file.
        half: Whether the model computes in 16-bit floats.
    """

    def __init__(
        self, part: Convertible, programmer: Programmer, format: Format, file: Path, tolerance: float, *, half: bool
    ) -> None:
        self._part, self._programmer, self._format, self._file = part, programmer, format, file
        self._flat, self._tolerance, self._half = part.flat, tolerance, half

    def text(self, trials: Sequence[Trial], model: str, described: Mapping[str, Mapping[str, Any]]) -> str:
        """`model` is the file's path from the script's folder, and `described` has the JSON file's inputs.

        Raises:
            ExportError: The script does not give the export's replies.
        """
        program = self._programmer.program(self._part)
        with contextlib.closing(_Loaded(program, self._format, self._file)) as script:
            missed = script.answered([one for one in trials if one.reply is None])
            real = [
                script.inputs for one in trials if one.is_given and one.reply is not None and script.answered([one])
            ]
        limits = _limits(program, described, real, self._part.images)
        program = dataclasses.replace(program, checks=(*self._checks(missed), *limits))
        with contextlib.closing(_Loaded(program, self._format, self._file)) as script:
            for trial in script.answered(missed):
                raise self._refusal(trial, f"it gives a reply where the export refuses ({trial.refusal.rstrip('.')})")
            agreement = self._compare(script, [one for one in trials if one.reply is not None])
        return source.write(program, self._format, model, agreement)

    def _checks(self, missed: Sequence[Trial]) -> Iterator[Code]:
        """The graph's assertions that refuse some instances which the script would answer. Most others never fail."""
        conditions = self._conditions() if missed else []
        failed: list[str] = []
        for trial in missed:
            with contextlib.suppress(Error):
                feeds = largest_batch(self._flat.signature, [trial.instance])
                if any(self._fails(condition, feeds) for condition in failed):
                    continue
                found = next((condition for condition in conditions if self._fails(condition, feeds)), None)
                if found and (condition := self._programmer.condition(found)):
                    failed.append(found)
                    yield call("require", condition, trial.refusal[:_LONGEST_SHOWN])

    def _conditions(self) -> list[str]:
        """The tensors that assertions test, in the graph that still has them."""
        flat, found = self._flat, []
        for node in nodes_behind(flat.asserted, graph=flat.session.graph).values():
            is_guard = node.op in ops.BRANCHES and "AssertGuard" in node.name
            if node.op == "Assert" or is_guard:
                found.append(tensor_name(flat.scope.source(node.input[0], {*ops.IDENTITIES, "Switch"})))
        return [tensor for tensor in dict.fromkeys(found) if not flat.is_constant(tensor)]

    def _fails(self, condition: str, feeds: Feeds) -> bool:
        try:
            return not self._flat.run([condition], feeds)[condition].all()
        except (tf.errors.OpError, ValueError):  # An earlier check fails, or this one lies inside a loop.
            return False

    def _compare(self, script: _Loaded, trials: Sequence[Trial]) -> str:
        """Says how closely the replies agree."""
        exact, near, on_own_pixels = _Replies(), _Replies(), _Replies()
        if not trials:
            raise ExportError("Nothing was written: the export answers no instance by itself to check a script with.")
        for trial in trials:
            reply = script.reply(trial.instance)
            if isinstance(reply, ValueError) and _OUT_OF_RANGE in str(reply) and not trial.is_given:
                continue
            if isinstance(reply, Exception):
                raise self._refusal(trial, f"it fails: {first_line(reply)}")
            if self._has_other_pixels(trial, script.inputs):
                near.add(self._flat.signature, trial, reply)
                trial = self._on_pixels(trial, script.inputs)
            else:
                exact.add(self._flat.signature, trial, reply)
            on_own_pixels.add(self._flat.signature, trial, reply)
        self._judge(on_own_pixels, self._tolerance)
        if not exact.trials:  # The model takes only JPEG files, and another decoder excuses only so much.
            self._judge(near, max(self._tolerance, _NEAR))
        return _agreement(exact, near)

    def _judge(self, replies: _Replies, tolerance: float) -> None:
        """Together, the replies show each output's scale."""
        if found := answers.difference(replies.wanted, replies.got, tolerance, half=self._half):
            name, gap = found
            raise self._refusal(replies.trials[gap.excess.argmax()], f"its output {name!r} is {gap.words}")

    def _on_pixels(self, trial: Trial, inputs: Feeds) -> Trial:
        """A trial with the reply that the export gives on the script's own pixels."""
        assert trial.reply is not None
        signature = self._flat.signature
        pixels = {tensor: inputs[name] for name in self._part.images for tensor in self._part.inputs[name].tensors}
        values = self._flat.run(signature.tensors[0], largest_batch(signature, [trial.instance]), pixels)
        reply = {}
        for name, info in signature.outputs.items():
            value = values[info.name]
            has_rows = value.ndim > arrays.from_json(trial.reply[name], info.dtype).ndim
            reply[name] = arrays.to_json(value[0, ...] if has_rows else value)
        return dataclasses.replace(trial, reply=reply)

    def _has_other_pixels(self, trial: Trial, inputs: Feeds) -> bool:
        """Whether the script's inputs differ from the export's, and only as two decoders or two roundings do."""
        if not self._part.images:
            return False
        feeds = largest_batch(self._flat.signature, [trial.instance])
        files = [data for array in feeds.values() if array.dtype == object for data in array.flat]
        has_jpeg = any(start in data for data in files for start in _JPEG_STARTS)
        differs = False
        for name, wanted in self._part.prepared(feeds).items():
            got = np.asarray(inputs[name], np.float64)
            if got.shape != wanted.shape:
                return False
            if name in self._part.images:
                shares = abs(got - wanted) / max(float(np.ptp(wanted)), 1e-9)
                is_rounded = shares.max() < _ONE_LEVEL and np.mean(shares > _ONE_LEVEL / 10) < _ROUNDED_SHARE
                if not (is_rounded or (has_jpeg and shares.mean() < _JPEG_SHARE)):
                    return False
                differs |= bool(shares.max() > _ONE_LEVEL / 10)
            elif not compare.measure([wanted], [got], compare.TOLERANCE, equal_nan=True).ok:
                return False
        return differs

    def _refusal(self, trial: Trial, words: str) -> ExportError:
        instance = jsontext.dumps(trial.instance).decode()
        shown = instance if len(instance) <= _LONGEST_SHOWN else f"{instance[:_LONGEST_SHOWN]}..."
        return ExportError(
            f"Nothing was written, since the script does not answer as the export does. For the instance {shown}, "
            f"{words}. Convert without a script, and prepare the inputs as the JSON file says."
        )


def _limits(
    program: Program, described: Mapping[str, Mapping[str, Any]], real: Sequence[Feeds], images: Collection[str]
) -> Iterator[Code]:
    """Refuses the kinds of values that the file was found to answer otherwise than the export.

    A kind such as `large` has no sharp edge. It was let pass for lying outside the range of the `real` inputs, so the
    script takes only that range.
    """
    for name, values in program.inputs.items():
        kinds = described[name].get("must_not_be", ())
        for kind in kinds:
            if kind in _EXTREME:
                reason = f"the converted model cannot take {kind} values of {name!r}"
                limit = [edge_values.least_huge(np.dtype(program.dtypes[name]))] if kind == "huge" else []
                yield call("refuse", form(_EXTREME[kind], values, *limit), reason)
        if ordinary := [kind for kind in kinds if kind not in _EXTREME]:
            reason = f"the converted model cannot take {ordinary[0]} values, so {name!r} {_OUT_OF_RANGE}"
            yield from (call("refuse", test, reason) for test in _outside(values, real, name, is_image=name in images))


def _outside(values: Code, seen: Sequence[Feeds], name: str, *, is_image: bool) -> Iterator[Code]:
    """Tests for an input that is unlike all that were `seen`."""
    known = seen_values(seen, name, np.shape(seen[0][name])[1:] if seen and not is_image else None)
    if not known.size:
        yield form("np.size({}) > 0", values)
        return
    if all(np.size(inputs[name]) for inputs in seen):
        yield form("np.size({}) == 0", values)
    low, high = np.asarray(np.fmin.reduce(known)), np.asarray(np.fmax.reduce(known))
    yield call("is_outside", values, constant(low, "lowest"), constant(high, "highest"))


def _agreement(exact: _Replies, near: _Replies) -> str:
    sentences = []
    if exact.trials:
        sentences.append(
            f"It agreed with the export on {len(exact.trials)} instances: the numbers differed by at most "
            f"{exact.largest:.1e}, and classes, labels and keys were the same, but for ties."
        )
    if near.trials:
        sentences.append(
            f"For {len(near.trials)} pictures, the pixels were a few levels off, as Pillow's JPEG decoder is from "
            f"TensorFlow's. There the numbers differed by at most {near.largest:.1e}."
        )
    return " ".join(sentences)
