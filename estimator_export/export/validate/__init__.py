"""The check that an export passes before it is published."""
