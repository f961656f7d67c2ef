"""`python -m estimator_export`."""

from estimator_export.cli.main import main

main()
