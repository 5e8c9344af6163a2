"""The part of ONNX's protobuf schema that running a model needs. Other fields are skipped."""

from __future__ import annotations

from functools import cache
from typing import Any

from tensorweb.core.errors import FileFormatError

# Each field is "name number type", where * marks a list. Packed numbers are declared as bytes,
# which is the same on the wire: numpy decodes them hundreds of times faster than pure Python does.
# Subgraphs are bytes too, so that the reader decides how deep they may go.
_MESSAGES = {
    "Model": "producer_name 2 string, domain 4 string, model_version 5 int64, doc_string 6 string,"
    "graph 7 Graph, opset_import 8 *Opset, metadata_props 14 *Entry, functions 25 *Function",
    "Opset": "domain 1 string, version 2 int64",
    "Entry": "key 1 string, value 2 string",
    "Function": "name 1 string, input 4 *string, output 5 *string, node 7 *Node, domain 10 string,"
    "opset_import 9 *Opset, attribute_proto 11 *Attribute, overload 13 string",
    "Graph": "node 1 *Node, name 2 string, initializer 5 *Tensor, doc_string 10 string,"
    "input 11 *Value, output 12 *Value, sparse_initializer 15 *SparseTensor",
    "Node": "input 1 *string, output 2 *string, name 3 string, op_type 4 string,"
    "attribute 5 *Attribute, domain 7 string, overload 8 string",
    "Attribute": "name 1 string, f 2 float, i 3 int64, s 4 bytes, t 5 Tensor, g 6 bytes,"
    "floats 7 *float, ints 8 *int64, strings 9 *bytes, type 20 int32, ref_attr_name 21 string",
    "Tensor": "dims 1 *int64, data_type 2 int32, float_data 4 *bytes, int32_data 5 *bytes,"
    "int64_data 7 *bytes, name 8 string, raw_data 9 bytes, double_data 10 *bytes,"
    "uint64_data 11 *bytes, external_data 13 *Entry, data_location 14 int32",
    "SparseTensor": "values 1 Tensor",
    "Value": "name 1 string, type 2 Type",
    "Type": "tensor_type 1 TensorType, sequence_type 4 Holder, map_type 5 bytes,"
    "optional_type 9 Holder",
    "Holder": "elem_type 1 Type",
    "TensorType": "elem_type 1 int32, shape 2 Shape",
    "Shape": "dim 1 *Dimension",
    "Dimension": "dim_value 1 int64, dim_param 2 string",
}


@cache
def _message_classes() -> dict[str, Any]:
    from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

    field_type = descriptor_pb2.FieldDescriptorProto
    schema = descriptor_pb2.FileDescriptorProto(name="onnx.proto")
    for title, fields in _MESSAGES.items():
        message = schema.message_type.add(name=title)
        for name, number, kind in map(str.split, fields.split(",")):
            field = message.field.add(name=name, number=int(number))
            field.label = field_type.LABEL_REPEATED if "*" in kind else field_type.LABEL_OPTIONAL
            kind = kind.removeprefix("*")
            if kind in _MESSAGES:
                field.type, field.type_name = field_type.TYPE_MESSAGE, f".{kind}"
            else:
                field.type = getattr(field_type, f"TYPE_{kind.upper()}")
    return message_factory.GetMessages([schema], descriptor_pool.DescriptorPool())


def parse(title: str, content: bytes | bytearray | memoryview) -> Any:
    """The message of this type that the bytes hold."""
    from google.protobuf.message import DecodeError

    try:
        return _message_classes()[title].FromString(content)
    except (DecodeError, UnicodeDecodeError) as error:
        raise FileFormatError(f"it is cut off, damaged or of another format ({error})") from None


def text(value: str | bytes) -> str:
    """A string field. protobuf's native build gives bytes for one that is not UTF-8."""
    return value if isinstance(value, str) else value.decode(errors="replace")
