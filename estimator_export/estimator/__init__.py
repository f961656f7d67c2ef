"""What `tf.estimator` was. `estimator.v1` is what `tf.compat.v1.estimator` was."""

from estimator_export.estimator import experimental, export, v1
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
from estimator_export.estimator.canned.baseline import BaselineClassifier, BaselineEstimator, BaselineRegressor
from estimator_export.estimator.canned.combined import (
    DNNLinearCombinedClassifier,
    DNNLinearCombinedEstimator,
    DNNLinearCombinedRegressor,
)
from estimator_export.estimator.canned.dnn import DNNClassifier, DNNEstimator, DNNRegressor
from estimator_export.estimator.canned.linear import LinearClassifier, LinearEstimator, LinearRegressor
from estimator_export.estimator.canned.parsing import classifier_parse_example_spec, regressor_parse_example_spec
from estimator_export.estimator.core import Estimator
from estimator_export.estimator.exporters import Exporter, FinalExporter, LatestExporter
from estimator_export.estimator.extenders import add_metrics
from estimator_export.estimator.heads.base import Head
from estimator_export.estimator.heads.classification import BinaryClassHead, MultiClassHead, MultiLabelHead
from estimator_export.estimator.heads.multi import MultiHead
from estimator_export.estimator.heads.regression import LogisticRegressionHead, PoissonRegressionHead, RegressionHead
from estimator_export.estimator.keras_lib import model_to_estimator_v2 as model_to_estimator
from estimator_export.estimator.refusals import module_getattr as _module_getattr
from estimator_export.estimator.roles import train_and_evaluate
from estimator_export.estimator.run_config import RunConfig
from estimator_export.estimator.run_specs import EvalSpec, TrainSpec
from estimator_export.estimator.spec import EstimatorSpec, ModeKeys
from estimator_export.estimator.warm_start import VocabInfo, WarmStartSettings

__all__ = [
    "BaselineClassifier",
    "BaselineEstimator",
    "BaselineRegressor",
    "BestExporter",
    "BinaryClassHead",
    "CheckpointSaverHook",
    "CheckpointSaverListener",
    "DNNClassifier",
    "DNNEstimator",
    "DNNLinearCombinedClassifier",
    "DNNLinearCombinedEstimator",
    "DNNLinearCombinedRegressor",
    "DNNRegressor",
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
    "LinearClassifier",
    "LinearEstimator",
    "LinearRegressor",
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
    "experimental",
    "export",
    "model_to_estimator",
    "regressor_parse_example_spec",
    "train_and_evaluate",
    "v1",
]

__getattr__ = _module_getattr(__name__)
