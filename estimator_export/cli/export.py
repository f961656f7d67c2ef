"""`estimator-export export`: a new interface for a finished model, without its source code."""

import logging
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from estimator_export.cli import options
from estimator_export.cli.base import Command
from estimator_export.errors import ConfigError

if TYPE_CHECKING:
    from estimator_export.export.plan import ExportPlan
    from estimator_export.outputs.labels import Outputs

_Planned = tuple["ExportPlan", dict[str, Path] | None]
"""A plan, and the extra assets that go with it."""

_IMAGE_OPTIONS = (
    *("size", "channels", "field", "scale", "like", "method", "exif", "channel_order", "fit", "align_corners"),
    *("max_pixels", "fast", "shorter_side", "mean", "std"),
)


def _size(_: click.Context, __: click.Parameter, text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    if not (match := re.fullmatch(r"\s*([0-9]{1,6})\s*(?:[x,]\s*([0-9]{1,6})\s*)?", text, re.IGNORECASE)):
        raise click.BadParameter("expected HEIGHTxWIDTH, such as 224x224.")
    return int(match[1]), int(match[2] or match[1])


def _numbers(_: click.Context, __: click.Parameter, text: str | None) -> tuple[float, ...] | None:
    try:
        return None if text is None else tuple(map(float, text.strip("[]() ").split(",")))
    except ValueError:
        raise click.BadParameter("expected a number, or one for each channel, such as 0.485,0.456,0.406.") from None


def _renames(_: click.Context, __: click.Parameter, pairs: tuple[str, ...]) -> dict[str, str]:
    split = (pair.rpartition("=") for pair in pairs)
    renames = {old: new for old, _, new in split}
    if not all([*renames, *renames.values()]) or len(renames) < len(pairs):
        raise click.BadParameter("expected OLD=NEW, once for each OLD.")
    return renames


@click.command("export", cls=Command, log_level=logging.INFO)
@click.argument("model")
@click.argument("export_dir_base", metavar="NEW_DIR")
@options.model
@click.option(
    "--replaces", metavar="OLD_EXPORT", help="Keep this export's signatures, and put MODEL in its model's place."
)
@click.option("--features", is_flag=True, help="Take off the image decoder, or the tf.Example or CSV parser.")
@options.imports
@click.option("--image", is_flag=True, help="Take image files as image_bytes. The flags below it imply it.")
@click.option("--image-input", metavar="NAME", help="The input that takes the pixels, if several could.")
@click.option("--size", metavar="HEIGHTxWIDTH", callback=_size, help="By default the input's, or else each file's.")
@click.option("--channels", type=int, metavar="1|3", help="By default the input's.")
@click.option("--field", metavar="NAME", help="The request's key.  [default: image_bytes]")
@click.option("--scale", metavar="SCALE", help="0..1, 0..255, -1..1, caffe or torch. Needed unless the model shows it.")
@click.option(
    "--like", metavar="LOADER", help="The training loader to reproduce: tf, tf1, keras, pillow, pillow12 or opencv."
)
@click.option("--method", metavar="METHOD", help="The interpolation. By default the loader's.")
@click.option("--exif/--no-exif", default=None, help="Turn photos upright. By default as the loader does.")
@click.option("--channel-order", metavar="rgb|bgr", help="By default the loader's.")
@click.option("--fit", metavar="stretch|crop|pad", help="For another aspect ratio.  [default: stretch]")
@click.option("--shorter-side", type=int, metavar="N", help="Resize the shorter side to N, then crop the center.")
@click.option("--mean", metavar="M[,M,M]", callback=_numbers, help="Subtract this after scaling.")
@click.option("--std", metavar="S[,S,S]", callback=_numbers, help="Then divide by this.")
@click.option("--align-corners", is_flag=True, default=None, help="TensorFlow 1's resize option, with --like tf1.")
@click.option("--max-pixels", type=int, help="Refuse a larger image.  [default: 120000000]")
@click.option("--fast", is_flag=True, default=None, help="Decode large JPEGs at reduced size, which changes pixels.")
@click.option("--transpose", is_flag=True, help="The model takes width before height.")
@click.option("--example", is_flag=True, help="Take serialized tf.Example records.")
@click.option("--key", "keys", metavar="NAME", multiple=True, help="Add a string input that is copied to the outputs.")
@click.option("--rename-input", "rename_inputs", metavar="OLD=NEW", multiple=True, callback=_renames)
@click.option("--output", "outputs", metavar="NAME", multiple=True, help="Keep only this output. May be repeated.")
@click.option("--labels", metavar="A,B,...", help="One output for each class, in the order of the scores.")
@click.option("--labels-file", metavar="FILE", help="The same, one label a line.")
@click.option("--top-k", type=int, metavar="K", help="Give the best K labels and their scores instead.")
@click.option("--ctc-blank", type=int, metavar="CLASS", help="Give CTC-decoded text instead. -1 is the last class.")
@click.option("--rename-output", "rename_outputs", metavar="OLD=NEW", multiple=True, callback=_renames)
@click.option("--classify", is_flag=True, help="Add the classify signature `classification`.")
@click.option("--regress", is_flag=True, help="Add the regress signature `regression`.")
@click.option("--drop-signature", "drop_signatures", metavar="NAME", multiple=True, help="Leave out another signature.")
@options.instance_files
@options.tolerance
@click.option("--no-compare", is_flag=True, help="Check only the variables, for a model that is random on purpose.")
@click.option(
    "--allow-batch-dependence", is_flag=True, help="An answer is meant to depend on the other instances in its batch."
)
@click.option("--warmup", is_flag=True, help="Write TF Serving's warm-up requests.")
def command(model: str, export_dir_base: str, **flags: Any) -> None:
    """Export MODEL as a new version under NEW_DIR, check it against MODEL, and print its folder.

    MODEL is a SavedModel or TF Hub folder, a frozen graph, a checkpoint with its .meta, a .keras or .h5 file, or an
    architecture's .json file, here or at a URI. The check uses the instances from --json-instances and the
    like, or else synthetic ones.
    """
    options.import_all(flags.pop("imports"))
    replaces, source = flags.pop("replaces"), options.instance_file(flags)
    probe = source.first_batch() if source else None
    tolerance, no_compare, warmup = flags.pop("tolerance"), flags.pop("no_compare"), flags.pop("warmup")
    allow_batch_dependence = flags.pop("allow_batch_dependence")
    plan, assets_extra = _changed(model, flags) if replaces is None else _replacing(model, replaces, probe, flags)
    folder = plan.export(
        export_dir_base,
        probe=probe,
        tolerance=None if no_compare else tolerance,
        allow_batch_dependence=allow_batch_dependence,
        warmup=warmup,
        assets_extra=assets_extra,
    )
    click.echo(folder)


def _changed(model: str, flags: dict[str, Any]) -> _Planned:
    """The plan for a model with the interface that the flags describe."""
    labels = _labels(flags)
    image = {name: value for name in _IMAGE_OPTIONS if (value := flags.pop(name)) is not None}
    has_image = flags.pop("image") or image or flags["image_input"] or flags["transpose"]

    from estimator_export._base.models.opening import open_model
    from estimator_export._base.models.saved_models import SavedModelAdapter
    from estimator_export.export.interface_changes import InterfaceChanges

    labelled = _labelled(labels, flags.pop("top_k"), flags.pop("ctc_blank"))
    adapter = open_model(model, options.model_options(flags))
    plan = InterfaceChanges(image=image if has_image else None, labels=labels, labelled=labelled, **flags).plan(adapter)
    return plan, adapter.saved.extra_assets() if isinstance(adapter, SavedModelAdapter) else None


def _replacing(model: str, old: str, probe: list[object] | None, flags: dict[str, Any]) -> _Planned:
    """The same for a model with an old export's interface."""
    model_options, context = options.model_options(flags), click.get_current_context()
    for flag in context.command.params:
        if flag.name in flags and context.get_parameter_source(flag.name) is click.core.ParameterSource.COMMANDLINE:
            raise click.UsageError(
                f"With --replaces, the old export gives the whole interface. Leave out {flag.opts[0]}."
            )

    from estimator_export.export.replacing.planning import Replacement

    replacement = Replacement(model, old, model_options)
    return replacement.plan(probe), replacement.saved.extra_assets()


def _labels(flags: dict[str, Any]) -> list[str] | None:
    text, path = flags.pop("labels"), flags.pop("labels_file")
    ctc = flags["ctc_blank"] is not None
    if ctc and flags["top_k"] is not None:
        raise click.UsageError("Give at most one of --top-k, --ctc-blank.")
    if not options.one_of(required=ctc or flags["top_k"] is not None, labels=text, labels_file=path):
        return None
    if path is None:
        labels = text.split(",")
    else:
        from estimator_export._base.wire.readers import instance_files

        labels = instance_files.read_lines(path)
        while labels and not (labels[-1] if ctc else labels[-1].strip()):
            labels.pop()
    if ctc:  # A space is a character, and the blank may be an empty entry.
        return labels
    labels = [label.strip() for label in labels]
    if "" in labels:
        location = f"{path}:{labels.index('') + 1}" if path else f"--labels: entry {labels.index('') + 1}"
        raise ConfigError(
            f"{location} is empty. A label's position is its class, so remove the gap or name that class."
        )
    return labels


def _labelled(labels: list[str] | None, top_k: int | None, ctc_blank: int | None) -> "Outputs | None":
    from estimator_export import outputs

    if labels is None:
        return None
    if ctc_blank is not None:
        return outputs.ctc_text(labels, blank=ctc_blank)
    return outputs.label_scores(labels) if top_k is None else outputs.top_k(labels, top_k)
