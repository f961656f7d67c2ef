"""The few protocol buffer fields that we use, described here so that using them needs no TensorFlow.

Field names and numbers are TensorFlow's. Fields that are left out survive parsing and serializing untouched.
"""

import re
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

from estimator_export._base.wire import dtypes

_Field = descriptor_pb2.FieldDescriptorProto
_DECLARATION = re.compile(r"(?P<name>\w+)=(?P<number>\d+):(?P<form>[*%?]?)(?P<type>\w+)")


def define(package: str, messages: dict[str, str], **enums: str) -> dict[str, Any]:
    """Makes message classes from declarations of the form `name=number:type`.

    Before the type, `*` marks a list, `%` a map with string keys, and `?` a member of the message's one `kind` oneof.
    Each of `enums` lists the names of its values, from 0 on.
    """
    file = descriptor_pb2.FileDescriptorProto(name=f"{package}.proto", package=package, syntax="proto3")
    enum = file.enum_type.add(name="DataType")
    names = {number: f"DT_{name.upper()}" for number, name in dtypes.OPAQUE.items()}
    names |= {dtype.number: dtype.enum for dtype in dtypes.DTYPES.values()}
    names |= {number + dtypes.REFERENCE_OFFSET: f"{name}_REF" for number, name in names.items() if number}
    for number in sorted(names):
        enum.value.add(name=names[number], number=number)
    for enum_name, values in enums.items():
        file.enum_type.add(
            name=enum_name, value=[{"name": name, "number": at} for at, name in enumerate(values.split())]
        )

    def add(
        message: descriptor_pb2.DescriptorProto,
        name: str,
        number: int,
        type_name: str,
        label: Any = _Field.LABEL_OPTIONAL,
    ) -> _Field:
        field = message.field.add(name=name, number=number, label=label)
        if type_name.islower():
            field.type = _Field.Type.Value(f"TYPE_{type_name.upper()}")
        else:
            field.type = _Field.TYPE_ENUM if type_name in ("DataType", *enums) else _Field.TYPE_MESSAGE
            field.type_name = f".{package}.{type_name}"
        return field

    for message_name, declarations in messages.items():
        message = file.message_type.add(name=message_name)
        if "?" in declarations:
            message.oneof_decl.add(name="kind")
        for name, number, form, type_name in _DECLARATION.findall(declarations):
            if form == "%":
                entry = message.nested_type.add(name=f"{name.title().replace('_', '')}Entry")
                entry.options.map_entry = True
                add(entry, "key", 1, "string")
                add(entry, "value", 2, type_name)
                type_name = f"{message_name}.{entry.name}"
            label = _Field.LABEL_REPEATED if form in ("*", "%") else _Field.LABEL_OPTIONAL
            field = add(message, name, int(number), type_name, label)
            if form == "?":
                field.oneof_index = 0
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return {name: message_factory.GetMessageClass(pool.FindMessageTypeByName(f"{package}.{name}")) for name in messages}


TENSOR_MESSAGES = {
    "Shape": "dim=2:*Dim unknown_rank=3:bool",
    "Dim": "size=1:int64 name=2:string",
    "Tensor": """dtype=1:DataType tensor_shape=2:Shape version_number=3:int32 tensor_content=4:bytes
        float_val=5:*float double_val=6:*double int_val=7:*int32 string_val=8:*bytes scomplex_val=9:*float
        int64_val=10:*int64 bool_val=11:*bool dcomplex_val=12:*double half_val=13:*int32 uint32_val=16:*uint32
        uint64_val=17:*uint64""",
}

_CLASSES = define(
    "estimator_export",
    {
        **TENSOR_MESSAGES,
        "SavedModel": "saved_model_schema_version=1:int64 meta_graphs=2:*MetaGraph",
        "UnparsedSavedModel": "saved_model_schema_version=1:int64 meta_graphs=2:*bytes",
        "MetaGraph": """meta_info_def=1:MetaInfo graph_def=2:Graph saver_def=3:Saver collection_def=4:%Collection
            signature_def=5:%Signature object_graph_def=7:Objects""",
        "Objects": "",
        "Saver": "restore_op_name=3:string",
        "MetaInfo": "tags=4:*string tensorflow_version=5:string",
        "Collection": "node_list=1:?NodeList bytes_list=2:?BytesList",
        "NodeList": "value=1:*string",
        "SignatureMap": "signature_def=1:%Signature",
        "Signature": "inputs=1:%TensorInfo outputs=2:%TensorInfo method_name=3:string defaults=4:%Tensor",
        "TensorInfo": """name=1:?string coo_sparse=4:?Sparse composite_tensor=5:?Composite dtype=2:DataType
            tensor_shape=3:Shape""",
        "Sparse": "values_tensor_name=1:string indices_tensor_name=2:string dense_shape_tensor_name=3:string",
        "Composite": "components=2:*TensorInfo",
        "Graph": "node=1:*Node library=2:Library",
        "Library": "function=1:*Function",
        "Function": "signature=1:Op node_def=3:*Node ret=4:%string control_ret=6:%string",
        "Op": "name=1:string input_arg=2:*Argument output_arg=3:*Argument",
        "Argument": "name=1:string",
        "Node": "name=1:string op=2:string input=3:*string device=4:string attr=5:%Attribute",
        "Attribute": """list=1:?AttributeList s=2:?bytes i=3:?int64 b=5:?bool type=6:?DataType shape=7:?Shape
            tensor=8:?Tensor func=10:?FunctionName""",
        "AttributeList": "s=2:*bytes i=3:*int64 type=6:*DataType shape=7:*Shape func=9:*FunctionName",
        "FunctionName": "name=1:string",
        "RunOptions": "timeout_in_ms=2:int64",
        "Config": "graph_options=10:GraphOptions experimental=16:ExperimentalConfig",
        "ExperimentalConfig": "disable_thread_spinning=9:bool",
        "GraphOptions": "rewrite_options=10:RewriteOptions",
        "RewriteOptions": "memory_optimization=4:int32 disable_tfg_optimizer=32:bool",
        "Example": "features=1:Features",
        "SequenceExample": "context=1:Features feature_lists=2:FeatureLists",
        "FeatureLists": "feature_list=1:%FeatureList",
        "FeatureList": "feature=1:*Feature",
        "Features": "feature=1:%Feature",
        "Feature": "bytes_list=1:?BytesList float_list=2:?FloatList int64_list=3:?Int64List",
        "BytesList": "value=1:*bytes",
        "FloatList": "value=1:*float",
        "Int64List": "value=1:*int64",
    },
)

Config = _CLASSES["Config"]
Example = _CLASSES["Example"]
RunOptions = _CLASSES["RunOptions"]
SavedModel = _CLASSES["SavedModel"]
SequenceExample = _CLASSES["SequenceExample"]
SignatureMap = _CLASSES["SignatureMap"]
Tensor = _CLASSES["Tensor"]
UnparsedSavedModel = _CLASSES["UnparsedSavedModel"]
