"""The names that are the same in the 1.x and the 2.x API."""

import tensorflow as tf

from estimator_export.estimator._canned.parsing import classifier_parse_example_spec, regressor_parse_example_spec
from estimator_export.estimator._estimator import Estimator
from estimator_export.estimator._extenders import add_metrics
from estimator_export.estimator._heads.base import Head
from estimator_export.estimator._heads.classification import BinaryClassHead, MultiClassHead, MultiLabelHead
from estimator_export.estimator._heads.multi import MultiHead
from estimator_export.estimator._heads.regression import LogisticRegressionHead, PoissonRegressionHead, RegressionHead
from estimator_export.estimator._saving.best_exporter import BestExporter
from estimator_export.estimator._saving.exporters import Exporter, FinalExporter, LatestExporter
from estimator_export.estimator._saving.warm_start import VocabInfo, WarmStartSettings
from estimator_export.estimator._specs.estimator_spec import EstimatorSpec, ModeKeys
from estimator_export.estimator._specs.run_config import RunConfig
from estimator_export.estimator._specs.run_specs import EvalSpec, TrainSpec
from estimator_export.estimator._train_and_evaluate import train_and_evaluate

__all__ = [
    "BestExporter",
    "BinaryClassHead",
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
    "Head",
    "LatestExporter",
    "LoggingTensorHook",
    "LogisticRegressionHead",
    "ModeKeys",
    "MultiClassHead",
    "MultiHead",
    "MultiLabelHead",
    "NanLossDuringTrainingError",
    "NanTensorHook",
    "PoissonRegressionHead",
    "ProfilerHook",
    "RegressionHead",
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
    "classifier_parse_example_spec",
    "regressor_parse_example_spec",
    "train_and_evaluate",
]

# TensorFlow still ships the basic hooks, which tf.estimator only re-exported.
_train = tf.compat.v1.train
CheckpointSaverHook = _train.CheckpointSaverHook
CheckpointSaverListener = _train.CheckpointSaverListener
FeedFnHook = _train.FeedFnHook
FinalOpsHook = _train.FinalOpsHook
GlobalStepWaiterHook = _train.GlobalStepWaiterHook
LoggingTensorHook = _train.LoggingTensorHook
NanLossDuringTrainingError = _train.NanLossDuringTrainingError
NanTensorHook = _train.NanTensorHook
ProfilerHook = _train.ProfilerHook
SecondOrStepTimer = _train.SecondOrStepTimer
SessionRunArgs = _train.SessionRunArgs
SessionRunContext = _train.SessionRunContext
SessionRunHook = _train.SessionRunHook
SessionRunValues = _train.SessionRunValues
StepCounterHook = _train.StepCounterHook
StopAtStepHook = _train.StopAtStepHook
SummarySaverHook = _train.SummarySaverHook
