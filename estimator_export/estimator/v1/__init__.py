"""What `tf.compat.v1.estimator` was."""

from estimator_export.estimator.basic_hooks import (
    CheckpointSaverHook,
    CheckpointSaverListener,
    FeedFnHook,
    FinalOpsHook,
    GlobalStepWaiterHook,
    LoggingTensorHook,
    NanLossDuringTrainingError,
    NanTensorHook,
    ProfilerHook,
    SecondOrStepTimer,
    SessionRunArgs,
    SessionRunContext,
    SessionRunHook,
    SessionRunValues,
    StepCounterHook,
    StopAtStepHook,
    SummarySaverHook,
)
from estimator_export.estimator.best_exporter import BestExporter
from estimator_export.estimator.core import Estimator
from estimator_export.estimator.exporters import Exporter, FinalExporter, LatestExporter
from estimator_export.estimator.extenders import add_metrics
from estimator_export.estimator.roles import train_and_evaluate
from estimator_export.estimator.run_config import RunConfig
from estimator_export.estimator.run_specs import EvalSpec, TrainSpec
from estimator_export.estimator.spec import EstimatorSpec, ModeKeys
from estimator_export.estimator.v1 import experimental, export
from estimator_export.estimator.warm_start import VocabInfo, WarmStartSettings

__all__ = [
    "BestExporter",
    "CheckpointSaverHook",
    "CheckpointSaverListener",
    "Estimator",
    "EstimatorSpec",
    "EvalSpec",
    "Exporter",
    "FeedFnHook",
    "FinalExporter",
    "FinalOpsHook",
    "GlobalStepWaiterHook",
    "LatestExporter",
    "LoggingTensorHook",
    "ModeKeys",
    "NanLossDuringTrainingError",
    "NanTensorHook",
    "ProfilerHook",
    "RunConfig",
    "SecondOrStepTimer",
    "SessionRunArgs",
    "SessionRunContext",
    "SessionRunHook",
    "SessionRunValues",
    "StepCounterHook",
    "StopAtStepHook",
    "SummarySaverHook",
    "TrainSpec",
    "VocabInfo",
    "WarmStartSettings",
    "add_metrics",
    "experimental",
    "export",
    "train_and_evaluate",
]
