"""`convert --script`: a Python file that takes the old instances to a converted file, and gives the old replies."""
