"""The fields of TF Serving's calls, logs and configuration that we use, with TF Serving's names and numbers."""

from estimator_export._base.wire import protos

_CLASSES = protos.define(
    "estimator_export_serving",
    {
        **protos.TENSOR_MESSAGES,
        "ModelSpec": "name=1:string version=2:?Number version_label=4:?string signature_name=3:string",
        "PredictRequest": "model_spec=1:ModelSpec inputs=2:%Tensor output_filter=3:*string",
        "PredictResponse": "outputs=1:%Tensor model_spec=2:ModelSpec",
        "PredictLog": "request=1:PredictRequest response=2:PredictResponse",
        "ExampleList": "examples=1:*bytes",
        "ExampleListWithContext": "examples=1:*bytes context=2:bytes",
        "Input": "example_list=1:?ExampleList example_list_with_context=2:?ExampleListWithContext",
        "ClassificationRequest": "model_spec=1:ModelSpec input=2:Input",
        "RegressionRequest": "model_spec=1:ModelSpec input=2:Input",
        "GetModelMetadataRequest": "model_spec=1:ModelSpec metadata_field=2:*string",
        "GetModelMetadataResponse": "model_spec=1:ModelSpec metadata=2:%Packed",
        "GetModelStatusRequest": "model_spec=1:ModelSpec",
        "GetModelStatusResponse": "model_version_status=1:*VersionStatus",
        "VersionStatus": "version=1:int64 state=2:int32 status=3:Status",
        "Status": "error_code=1:int32 error_message=2:string",
        "Class": "label=1:string score=2:float",
        "Classifications": "classes=1:*Class",
        "ClassificationResult": "classifications=1:*Classifications",
        "ClassificationResponse": "result=1:ClassificationResult model_spec=2:ModelSpec",
        "ClassifyLog": "response=2:ClassificationResponse",
        "Regression": "value=1:float",
        "RegressionResult": "regressions=1:*Regression",
        "RegressionResponse": "result=1:RegressionResult model_spec=2:ModelSpec",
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
        "ModelConfig": """name=1:string base_path=2:string model_type=3:ModelType model_platform=4:string
            logging_config=6:LoggingConfig model_version_policy=7:VersionPolicy version_labels=8:%int64""",
        "LoggingConfig": """log_collector_config=1:LogCollector sampling_config=2:Sampling
            custom_logging_config=3:Packed""",
        "LogCollector": "type=1:string filename_prefix=2:string",
        "Sampling": "sampling_rate=1:double attributes=2:int32 per_task_sampling_configs=3:*TaskSampling",
        "TaskSampling": "dc=1:string task_index=2:int32 sampling_rate=3:double",
        "Packed": "type_url=1:string value=2:bytes",
        "ModelConfigList": "config=1:*ModelConfig",
        "ModelServerConfig": "model_config_list=1:ModelConfigList",
        "Number": "value=1:int64",
        "Switch": "value=1:bool",
        "Text": "value=1:string",
        "BatchingParameters": """max_batch_size=1:Number batch_timeout_micros=2:Number max_enqueued_batches=3:Number
            num_batch_threads=4:Number thread_pool_name=5:Text allowed_batch_sizes=6:*int64
            pad_variable_length_inputs=7:bool enable_large_batch_splitting=8:Switch
            max_execution_batch_size=9:Number""",
        "Prometheus": "enable=1:bool path=2:string",
        "MonitoringConfig": "prometheus_config=1:Prometheus",
    },
    ModelType="MODEL_TYPE_UNSPECIFIED TENSORFLOW OTHER",
)

PREDICTION_SERVICE = "tensorflow.serving.PredictionService"
SIGNATURE_MAP_TYPE = "type.googleapis.com/tensorflow.serving.SignatureDefMap"
VERSION_STATES = {"LOADING": 20, "AVAILABLE": 30, "END": 50}

BatchingParameters = _CLASSES["BatchingParameters"]
ClassificationRequest = _CLASSES["ClassificationRequest"]
ClassificationResponse = _CLASSES["ClassificationResponse"]
GetModelMetadataRequest = _CLASSES["GetModelMetadataRequest"]
GetModelMetadataResponse = _CLASSES["GetModelMetadataResponse"]
GetModelStatusRequest = _CLASSES["GetModelStatusRequest"]
GetModelStatusResponse = _CLASSES["GetModelStatusResponse"]
MonitoringConfig = _CLASSES["MonitoringConfig"]
ModelServerConfig = _CLASSES["ModelServerConfig"]
PredictionLog = _CLASSES["PredictionLog"]
PredictRequest = _CLASSES["PredictRequest"]
PredictResponse = _CLASSES["PredictResponse"]
RegressionRequest = _CLASSES["RegressionRequest"]
RegressionResponse = _CLASSES["RegressionResponse"]
