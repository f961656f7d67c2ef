"""`python -m estimator_export.safe_install`."""

from estimator_export.safe_install import main

main()
