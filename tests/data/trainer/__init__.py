"""A training package, as `gcloud ai-platform local train` expects one."""
