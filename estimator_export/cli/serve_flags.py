"""The flags of `tensorflow_model_server` that `serve` takes without acting on them, so that old command lines work."""

from collections.abc import Mapping

from estimator_export.errors import ConfigError

IGNORED_SWITCHES = (
    "enable_per_model_batching_parameters",
    "enable_profiler",
    "enable_signature_method_name_check",
    "flush_filesystem_caches",
    "prefer_tflite_model",
    "remove_unused_fields_from_bundle_metagraph",
    "rest_api_enable_cors_support",
    "skip_initialize_tpu",
    "xla_cpu_compilation_enabled",
    "xla_gpu_compilation_enabled",
)
IGNORED_VALUES = (
    "grpc_channel_arguments",
    "grpc_max_threads",
    "grpc_socket_path",
    "load_retry_interval_micros",
    "max_num_load_retries",
    "mixed_precision",
    "num_load_threads",
    "num_request_iterations_for_warmup",
    "num_tflite_interpreters_per_pool",
    "num_tflite_pools",
    "num_unload_threads",
    "per_process_gpu_memory_fraction",
    "platform_config_file",
    "rest_api_num_threads",
    "tensorflow_session_config_file",
    "thread_pool_factory_config_file",
)
SWITCHES = (*IGNORED_SWITCHES, "enable_grpc_healthcheck_service", "use_alts_credentials")
VALUES = (*IGNORED_VALUES, "saved_model_tags", "ssl_config_file")


def without_effect(flags: Mapping[str, object]) -> list[str]:
    """Those that were given and change nothing. One that it would be unsafe to ignore is refused."""
    for name in ("ssl_config_file", "use_alts_credentials"):
        if flags[name]:
            raise ConfigError(f"--{name}: this server has no TLS. Leave the flag out, and put a proxy in front.")
    if flags["saved_model_tags"] not in (None, "serve"):
        raise ConfigError(f"--saved_model_tags must be serve, got {flags['saved_model_tags']!r}.")
    given = [f"--{name}" for name in sorted(IGNORED_SWITCHES + IGNORED_VALUES) if flags[name] is not None]
    if flags["enable_grpc_healthcheck_service"] is False:
        given.append("--enable_grpc_healthcheck_service=false")
    return given
