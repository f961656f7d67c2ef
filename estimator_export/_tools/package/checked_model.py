"""Copies an export into a build folder, checks the copy, and records its answer to a sample."""

import contextlib
import logging
from collections.abc import Sequence
from pathlib import Path

from estimator_export._base.checks import probe, sample_requests
from estimator_export._base.files import uris
from estimator_export._base.graph.description import Description
from estimator_export._base.graph.findings import Fault
from estimator_export._base.graph.training_mode import TrainingModeFindings
from estimator_export._base.models.sources.files import ModelFiles
from estimator_export._base.runtime import locate
from estimator_export._base.runtime.forms import Form, Kind
from estimator_export._base.wire.instances import with_rows
from estimator_export._base.wire.signature import Signature, check_callable, choose
from estimator_export._tools.package import manifest, sample
from estimator_export._tools.package.manifest import Manifest
from estimator_export._tools.serve import platforms
from estimator_export.errors import ConfigError, Error, ModelError
from estimator_export.export import check as export_check

MODELS = "models"

_log = logging.getLogger(__name__)


def find(model: str) -> Path:
    """The version folder that a path, a URI or an archive names."""
    folder = locate.find(model, platforms.refuse_handlers, in_place=True)
    if locate.is_marked_faulty(folder):
        raise ModelError(
            f"{model} failed its export check: see its assets.extra/{locate.FAULTS_FILE}. Export it again."
        )
    return folder


def add(
    build: Path,
    source: Path,
    name: str,
    *,
    model_name: str,
    signature_name: str | None,
    instances: Sequence[object] | None,
    allow_outside_files: bool,
) -> Manifest:
    """Writes the model, the sample and the manifest into a build folder. `name` is the model as the user gave it."""
    description = Description(source)
    description.check_complete()
    signature = choose(description.signatures, signature_name)
    check_callable(signature)
    version = locate.own_version(source.resolve().name)
    copy = build / MODELS / model_name / str(version)
    files = ModelFiles(Form(Kind.SAVED_MODEL, source), name, allow_outside_files)
    allowed = [files.checked(file).relative_to(source).as_posix() for file in locate.model_files(source, files.checked)]
    uris.copy_files(str(source), allowed, copy)
    check = export_check.Check(copy, {}, {signature.key: instances} if instances else {})
    check.run()
    _refuse_faults(check)
    request, answer = _sample(check, signature, is_synthetic=not instances)
    (build / manifest.REQUEST).parent.mkdir()
    (build / manifest.REQUEST).write_bytes(request)
    (build / manifest.ANSWER).write_bytes(answer)
    graph = TrainingModeFindings.of(description, signature, allow_sampling=True)
    all_vary = graph.changed or any(
        finding.fault in (Fault.RANDOM, Fault.CHANGING_STATE) and signature.key in keys
        for finding, keys in check.findings.items()
    )
    described = Manifest(
        model_name=model_name,
        version=version,
        signature=signature.key,
        varying_outputs=list(signature.outputs if all_vary else graph.sampled),
        half_precision=graph.half_precision,
    )
    described.write(build)
    return described


def _refuse_faults(check: export_check.Check) -> None:
    """As for an Estimator's export. This server also answers for a tensor that is both fed and fetched.

    A custom op needs no warning, since the model loads only if its module is imported.
    """
    faults = []
    for finding in check.findings:
        if finding.fault is not Fault.FED_AND_FETCHED and (rejection := check.rejection(finding)):
            faults.append(rejection)
        elif finding.fault not in (Fault.NOT_PROBED, Fault.CUSTOM_OP):
            _log.warning("%s", check.sentence(finding))
    if faults:
        raise ModelError("\n".join(["The model would not serve correctly, so nothing was written.", *faults]))


def _sample(check: export_check.Check, signature: Signature, *, is_synthetic: bool) -> sample.Sample:
    feeds = check.accepted.get(signature.key)
    if feeds is not None:
        return sample.make(check.model, signature, with_rows(signature, feeds, 1) if is_synthetic else feeds)
    if request := sample_requests.request(signature):
        with contextlib.suppress(Error):
            return sample.make(check.model, signature, probe.largest_batch(signature, request["instances"]))
    raise ConfigError(
        f"No request could be made that signature {signature.key!r} answers, and the image's build needs one. "
        "Give a real one with --json-instances, --text-instances or --json-request."
    )
