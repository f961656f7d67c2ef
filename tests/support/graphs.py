"""Small SavedModels, written with nothing but TensorFlow."""

import tensorflow as tf

v1 = tf.compat.v1


def save(folder, build, key="serving_default"):
    """Saves the graph that `build()` makes. It returns (inputs, outputs), or a dict of such pairs by signature."""
    with tf.Graph().as_default(), v1.Session() as session:
        built = build()
        session.run(v1.global_variables_initializer())
        signatures = {
            name: v1.saved_model.build_signature_def(
                *({name: v1.saved_model.build_tensor_info(t) for name, t in tensors.items()} for tensors in pair),
                method_name="tensorflow/serving/predict",
            )
            for name, pair in (built if isinstance(built, dict) else {key: built}).items()
        }
        builder = v1.saved_model.Builder(str(folder))
        builder.add_meta_graph_and_variables(session, ["serve"], signatures, main_op=v1.tables_initializer())
        builder.save()
    return folder


def placeholder(dtype="float32", *shape, name=None):
    """A placeholder with a batch axis before `shape`."""
    return v1.placeholder(dtype, [None, *shape], name=name)


def elementwise(folder, function, dtype="float32", *shape):
    """A model from the input `x` to the output `y`."""

    def build():
        x = placeholder(dtype, *shape)
        return {"x": x}, {"y": function(x)}

    return save(folder, build)
