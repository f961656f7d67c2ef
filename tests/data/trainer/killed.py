"""Kills one training run again and again, and prints what each kill left. Children are forked to save imports."""

import json
import os
import random
import signal
import sys
import time
import traceback
from pathlib import Path

import tensorflow as tf

from estimator_export import estimator
from trainer import task

folder = Path(sys.argv[1])
exports = folder / "export" / "exporter"


def train(max_steps):
    exporter = estimator.LatestExporter("exporter", task.serving_input_fn, exports_to_keep=2)
    estimator.train_and_evaluate(
        estimator.Estimator(task.model_fn, folder, estimator.RunConfig(save_checkpoints_steps=3)),
        estimator.TrainSpec(task.input_fn, max_steps),
        estimator.EvalSpec(task.input_fn, 1, exporters=exporter, throttle_secs=0),
    )


def fork(max_steps):
    if pid := os.fork():
        return pid
    try:
        train(max_steps)
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)


def saved():
    checkpoint = tf.train.latest_checkpoint(str(folder))
    return [tf.train.load_variable(checkpoint, name).item() for name in ("global_step", "slope")] if checkpoint else [0, 0]


def wait_for(pid, condition):
    while not condition():
        assert os.waitpid(pid, os.WNOHANG) == (0, 0), "training ended by itself"
        time.sleep(0.0002)


def names(path, pattern):
    return {entry.name for entry in path.glob(pattern)}


dice = random.Random(0)
for moment in (["save", "export", "any"] * 4)[:10]:
    step, staged = saved()[0], names(exports, "temp-*")
    pid = fork(None)
    try:
        wait_for(pid, lambda: (folder / f"model.ckpt-{step + 3}.meta").exists())
        if moment == "save":
            wait_for(pid, lambda: names(folder, "model.ckpt-*_temp"))
        elif moment == "export":
            wait_for(pid, lambda: names(exports, "temp-*/variables") and names(exports, "temp-*") - staged)
        time.sleep(dice.uniform(0, {"save": 0.001, "export": 0.03, "any": 0.5}[moment]))
    finally:
        os.kill(pid, signal.SIGKILL)
    os.waitpid(pid, 0)
    versions = {path.name: sorted(names(path, "**/*.*")) for path in exports.glob("[0-9]*")}
    print(json.dumps({"saved": saved(), "versions": versions, "staged": len(names(exports, "temp-*"))}), flush=True)

sys.exit(os.waitstatus_to_exitcode(os.waitpid(fork(saved()[0] + 1), 0)[1]))
