"""Running a script, a command or a notebook."""
