"""Records the results of the programs in this folder. Run it on TensorFlow 1.15.5."""

import json
import os
import sys
import tempfile

import tensorflow as tf

import experiments
import functions
import tagger

assert tf.__version__ == "1.15.5" and "estimator_export" not in sys.modules, "This needs the real TensorFlow 1.15.5."
HERE = os.path.dirname(os.path.abspath(__file__))
with tempfile.TemporaryDirectory() as scratch:
    os.chdir(scratch)
    tagger.write_checkpoint()
    for program in (tagger, functions, experiments):
        lines = [" %s: %s" % (json.dumps(key), json.dumps(value)) for key, value in sorted(program.results().items())]
        with open(os.path.join(HERE, program.__name__ + ".json"), "w") as file:
            file.write("{\n%s\n}\n" % ",\n".join(lines))
