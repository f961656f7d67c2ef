"""Keeps a plain `pip install .` from upgrading TensorFlow 2.15, which would take away a working tf.estimator.

pip takes the newest tf-keras, and with it the newest TensorFlow. No environment marker can name an installed package,
so the environment is read here. TensorFlow 2.15 brings its own Keras 2. All metadata is in setup.cfg.
"""

import configparser
import runpy
import sysconfig

import setuptools

# pip hides the environment's packages from a build, but runs it with the environment's own Python.
find_tensorflow = runpy.run_path("estimator_export/_base/distributions.py")["tensorflow"]
tensorflow = find_tensorflow(path=[sysconfig.get_path("platlib")])

if tensorflow and tensorflow.release == (2, 15):
    config = configparser.ConfigParser()
    config.read("setup.cfg", encoding="utf-8")
    requirements = config["options"]["install_requires"].strip().splitlines()
    setuptools.setup(install_requires=[one for one in requirements if not one.startswith(("tensorflow>", "tf-keras"))])
else:
    setuptools.setup()
