"""Records the results of the programs in this folder, or of those that are named. Run it on TensorFlow 1.15.5."""

import json
import os
import sys
import tempfile

import tensorflow as tf

import decoders
import experiments
import functions
import tagger
import translator

assert tf.__version__ == "1.15.5" and "estimator_export" not in sys.modules, "This needs the real TensorFlow 1.15.5."
HERE = os.path.dirname(os.path.abspath(__file__))
with tempfile.TemporaryDirectory() as scratch:
    os.chdir(scratch)
    for program in (tagger, functions, experiments, translator, decoders):
        if sys.argv[1:] and program.__name__ not in sys.argv[1:]:
            continue
        if hasattr(program, "write_checkpoint"):
            program.write_checkpoint()
        lines = [" %s: %s" % (json.dumps(key), json.dumps(value)) for key, value in sorted(program.results().items())]
        with open(os.path.join(HERE, program.__name__ + ".json"), "w") as file:
            file.write("{\n%s\n}\n" % ",\n".join(lines))
