"""One module for each family of causes. A check returns whether it found one."""
