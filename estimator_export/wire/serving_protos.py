"""The fields of TF Serving's log and configuration messages that we read, with TF Serving's names and numbers."""

from estimator_export.wire import protos

_CLASSES = protos.define(
    "estimator_export_serving",
    {
        **protos.TENSOR_MESSAGES,
        "ModelSpec": "name=1:string signature_name=3:string",
        "PredictRequest": "model_spec=1:ModelSpec inputs=2:%Tensor",
        "PredictResponse": "outputs=1:%Tensor model_spec=2:ModelSpec",
        "PredictLog": "request=1:PredictRequest response=2:PredictResponse",
        "Class": "label=1:string score=2:float",
        "Classifications": "classes=1:*Class",
        "ClassificationResult": "classifications=1:*Classifications",
        "ClassificationResponse": "result=1:ClassificationResult",
        "ClassifyLog": "response=2:ClassificationResponse",
        "Regression": "value=1:float",
        "RegressionResult": "regressions=1:*Regression",
        "RegressionResponse": "result=1:RegressionResult",
        "RegressLog": "response=2:RegressionResponse",
        "InferenceResult": """model_spec=1:ModelSpec classification_result=2:?ClassificationResult
            regression_result=3:?RegressionResult""",
        "MultiInferenceResponse": "results=1:*InferenceResult",
        "MultiInferenceLog": "response=2:MultiInferenceResponse",
        "PredictionLog": """classify_log=2:?ClassifyLog regress_log=3:?RegressLog
            multi_inference_log=4:?MultiInferenceLog predict_log=6:?PredictLog""",
        "Latest": "num_versions=1:uint32",
        "Ignored": "",
        "Specific": "versions=1:*int64",
        "VersionPolicy": "latest=100:?Latest all=101:?Ignored specific=102:?Specific",
        "ModelConfig": """name=1:string base_path=2:string model_platform=4:string model_version_policy=7:VersionPolicy
            version_labels=8:%int64""",
        "ModelConfigList": "config=1:*ModelConfig",
        "ModelServerConfig": "model_config_list=1:ModelConfigList",
    },
)

ModelServerConfig = _CLASSES["ModelServerConfig"]
PredictionLog = _CLASSES["PredictionLog"]
PredictResponse = _CLASSES["PredictResponse"]
