"""Our speed beside a peer's, measured in turn in one run. `make bench` runs every module here."""
