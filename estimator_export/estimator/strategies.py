"""Running one `model_fn` on several devices of one machine."""

from typing import Any

from estimator_export.errors import ConfigError


def check_supported(strategy: Any, setting: str, *, in_cluster: bool) -> None:
    raise ConfigError(f"RunConfig.{setting} is not supported yet.")
