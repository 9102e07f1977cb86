"""Asking the kubelet's pod-resources socket which devices are healthy, and where they are.

Holders are not asked for here, since the socket leaves out the devices of init containers.
"""

from collections import defaultdict
from importlib.resources import files
from pathlib import Path
from typing import Any

from google.protobuf.descriptor_pb2 import FileDescriptorSet
from google.protobuf.message import DecodeError
from google.protobuf.message_factory import GetMessages
from grpclib.client import Channel, UnaryUnaryMethod
from grpclib.exceptions import GRPCError, ProtocolError, StreamTerminatedError

from corefit.agent.devices.checkpoint import node_set
from corefit.errors import InputError
from corefit.hardware.machine import Device, NodeSet

METHOD = "/v1.PodResourcesLister/GetAllocatableResources"
PATIENCE = 5.0  # seconds

_compiled = files(__package__).joinpath("pod_resources.binpb").read_bytes()
_messages = GetMessages(FileDescriptorSet.FromString(_compiled).file)
_Request: Any = _messages["v1.AllocatableResourcesRequest"]
_Response: Any = _messages["v1.AllocatableResourcesResponse"]


async def healthy_devices(socket: Path) -> list[Device]:
    """Each call connects afresh, since a kubelet that restarts makes a new socket."""
    try:
        async with Channel(path=str(socket)) as channel:
            ask = UnaryUnaryMethod(channel, METHOD, _Request, _Response)
            response = await ask(_Request(), timeout=PATIENCE)
    except OSError as error:
        raise InputError(f"{socket}: {error.strerror or 'no answer'}") from None
    except GRPCError as error:
        raise InputError(f"{socket}: {error.message or error.status.name}") from None
    except (DecodeError, ProtocolError, StreamTerminatedError) as error:
        raise InputError(f"{socket}: {error}") from None

    # A device that is on several NUMA nodes is listed once for each.
    nodes = defaultdict[tuple[str, str], NodeSet](int)
    for entry in response.devices:
        for id_ in entry.device_ids:
            nodes[entry.resource_name, id_] |= node_set(node.ID for node in entry.topology.nodes)
    return [Device(resource, numa, True, id_) for (resource, id_), numa in nodes.items()]
