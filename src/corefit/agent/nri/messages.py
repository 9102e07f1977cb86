"""The message classes of `nri.proto`, made from its compiled form so that no protoc is needed."""

from enum import IntEnum
from importlib.resources import files
from types import SimpleNamespace
from typing import Any, TypeAlias

from google.protobuf.descriptor_pb2 import FileDescriptorSet
from google.protobuf.message_factory import GetMessages

Message: TypeAlias = Any


class RuntimeEvent(IntEnum):
    CREATE_CONTAINER = 4
    START_CONTAINER = 6
    UPDATE_CONTAINER = 8
    STOP_CONTAINER = 10
    REMOVE_CONTAINER = 11

    @property
    def method(self) -> str:
        return self.name.title().replace("_", "")


class ContainerState(IntEnum):
    UNKNOWN = 0
    CREATED = 1
    RUNNING = 3
    STOPPED = 4


_compiled = files(__package__).joinpath("nri.binpb").read_bytes()
pb = SimpleNamespace(**GetMessages(FileDescriptorSet.FromString(_compiled).file))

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
