"""Converts a recorded program's Estimator: `convert.py FOLDER OUT...`. It runs as the program itself would."""

import os
import runpy
import shutil
import sys

import estimator_export as ee

folder, *files = sys.argv[1:]
model_dir = shutil.copytree(os.path.join(folder, "model_dir"), os.path.join(os.path.dirname(files[0]), "model_dir"))
os.chdir(folder)
estimator = runpy.run_path("program.py")["build_estimator"](model_dir)
for file in files:
    ee.convert(estimator, file)
