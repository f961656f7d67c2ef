"""The variables that run the real gcloud with no account, and with its network look-ups switched off."""

import sys


def offline_variables(config_dir):
    return {
        "CLOUDSDK_CONFIG": str(config_dir),
        "CLOUDSDK_CORE_CHECK_GCE_METADATA": "false",
        "CLOUDSDK_CORE_DISABLE_USAGE_REPORTING": "true",
        "CLOUDSDK_CORE_DISABLE_PROMPTS": "true",
        "CLOUDSDK_COMPONENT_MANAGER_DISABLE_UPDATE_CHECK": "true",
        "CLOUDSDK_SURVEY_DISABLE_PROMPTS": "true",
        "CLOUDSDK_ML_ENGINE_LOCAL_PYTHON": sys.executable,
    }
