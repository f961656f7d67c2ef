"""A record that lets a rerun finish the last evaluation and its exports, when it has nothing left to train."""

import json

import tensorflow as tf

from estimator_export._base.files.writing import write_whole


class LastEvaluation:
    """A file that exists from just before the last save until each exporter has had its turn."""

    def __init__(self, model_dir: str, eval_name: str | None) -> None:
        suffix = f"_{eval_name}" if eval_name else ""
        self._path = tf.io.gfile.join(model_dir, f"unfinished_eval{suffix}.json".replace("/", "_"))

    def is_unfinished(self) -> bool:
        """Whether it was begun and has not ended."""
        return tf.io.gfile.exists(self._path)

    def exporters_done(self, step: int) -> list[str]:
        """The names of the exporters that have had their turn at the checkpoint of `step`."""
        if not self.is_unfinished():
            return []
        with tf.io.gfile.GFile(self._path) as file:
            record = json.load(file)
        return record["exporters_done"] if record["global_step"] == step else []

    def record(self, step: int, exporters_done: list[str]) -> None:
        """Notes how far it has come."""
        write_whole({self._path: json.dumps({"global_step": int(step), "exporters_done": exporters_done}).encode()})

    def finish(self) -> None:
        """Leaves the folder as tf.estimator would."""
        if self.is_unfinished():
            tf.io.gfile.remove(self._path)
