"""The messages of NRI and ttrpc, with only the fields that corefit uses.

Names and numbers are those of `pkg/api/api.proto` in containerd/nri. Other fields are skipped.
"""

from enum import IntEnum
from types import SimpleNamespace
from typing import Any, TypeAlias

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

Message: TypeAlias = Any

# `*` marks a repeated field. A map is a repeated `Entry` on the wire.
_SCHEMA = {
    # ttrpc
    "Request": "string service 1, string method 2, bytes payload 3",
    "Response": "Status status 1, bytes payload 2",
    "Status": "int32 code 1, string message 2",
    # Calls and their replies
    "Empty": "",
    "RegisterPlugin": "string plugin_name 1, string plugin_idx 2",
    "Configure": "string runtime_name 2, string runtime_version 3",
    "Configured": "int32 events 2",
    "Synchronize": "*Pod pods 1, *Container containers 2, bool more 3",
    "ContainerEvent": "Pod pod 1, Container container 2, Resources linux_resources 3",
    "StateChange": "int32 event 1, Pod pod 2, Container container 3",
    "Created": "Adjustment adjust 1, *Update update 2",
    "Updates": "*Update update 1, bool more 2",  # `more` only in reply to Synchronize
    # Their parts
    "Pod": (
        "string id 1, string name 2, string uid 3, string namespace 4, *Entry annotations 6, "
        "LinuxPod linux 8"
    ),
    "LinuxPod": "Resources pod_overhead 1, Resources pod_resources 2, string cgroup_parent 3",
    "Container": (
        "string id 1, string pod_sandbox_id 2, string name 3, int32 state 4, "
        "LinuxContainer linux 11"
    ),
    "LinuxContainer": "Resources resources 3",
    "Adjustment": "LinuxAdjustment linux 6",
    "LinuxAdjustment": "Resources resources 2",
    "Update": "string container_id 1, LinuxUpdate linux 2",
    "LinuxUpdate": "Resources resources 1",
    "Resources": "Memory memory 1, Cpu cpu 2",
    "Memory": "Optional limit 1",
    "Cpu": "Optional shares 1, Optional quota 2, Optional period 3, string cpus 6, string mems 7",
    "Optional": "int64 value 1",
    "Entry": "string key 1, string value 2",
}


class Event(IntEnum):
    CREATE_CONTAINER = 4
    START_CONTAINER = 6
    UPDATE_CONTAINER = 8
    STOP_CONTAINER = 10
    REMOVE_CONTAINER = 11

    @property
    def method(self) -> str:
        return self.name.title().replace("_", "")


class State(IntEnum):
    UNKNOWN = 0
    CREATED = 1
    RUNNING = 3
    STOPPED = 4


def _build() -> SimpleNamespace:
    field = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="nri.proto", syntax="proto3")
    for message, fields in _SCHEMA.items():
        described = file.message_type.add(name=message)
        for kind, name, number in map(str.split, filter(None, fields.split(","))):
            label = field.LABEL_REPEATED if kind.startswith("*") else field.LABEL_OPTIONAL
            added = described.field.add(name=name, number=int(number), label=label)
            if (kind := kind.lstrip("*")) in _SCHEMA:
                added.type, added.type_name = field.TYPE_MESSAGE, f".{kind}"
            else:
                added.type = field.Type.Value(f"TYPE_{kind.upper()}")
    types = descriptor_pool.DescriptorPool().AddSerializedFile(file.SerializeToString())
    classes = types.message_types_by_name.items()
    return SimpleNamespace(**{name: message_factory.GetMessageClass(of) for name, of in classes})


pb = _build()

# What the runtime calls: the type of each request, and of its reply.
METHODS = {
    "Configure": (pb.Configure, pb.Configured),
    "Synchronize": (pb.Synchronize, pb.Updates),
    "CreateContainer": (pb.ContainerEvent, pb.Created),
    "StartContainer": (pb.ContainerEvent, pb.Empty),
    "UpdateContainer": (pb.ContainerEvent, pb.Updates),
    "StopContainer": (pb.ContainerEvent, pb.Updates),
    "RemoveContainer": (pb.ContainerEvent, pb.Empty),
    "StateChange": (pb.StateChange, pb.Empty),
}
