"""Repairs a signature that passes its request through a `tf.data` iterator."""

import tensorflow as tf

from estimator_export._base.graph import iterators
from estimator_export._base.graph.description import init_ops
from estimator_export._base.models.sources.editor import Editor
from estimator_export._base.wire.signature import signatures_from_proto

_EVERY_INSTANCE = 2**31 - 1


def run_in_each_call(editor: Editor) -> None:
    """Makes each call build the dataset from its own request, and take all of it as one batch.

    The op that takes it fails if there is a second batch, so no instance can go missing.
    """
    for signature in signatures_from_proto(editor.meta_graph.signature_def).values():
        scope = editor.graph().top
        for reader in iterators.stalled(scope, signature, init_ops(editor.meta_graph)):
            if steps := iterators.steps(scope, reader, signature):
                batches = [step for step in steps if step.op in iterators.BATCHES]
                if len(batches) == 1:
                    batches[0].input[1] = editor.build("batch_size", lambda: tf.constant(_EVERY_INSTANCE, tf.int64))
                dataset = iterators.dataset_of(scope, reader)
                assert dataset
                reader.op, reader.input[0] = "DatasetToSingleElement", dataset
