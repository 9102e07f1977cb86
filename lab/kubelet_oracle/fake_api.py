"""Just enough of an API server to hand pods to one kubelet and hear its verdicts.

Static pods would be simpler, but the kubelet treats them as critical and tries to
preempt for them, so they do not take the admission path that ordinary pods take.
"""

import copy
import itertools
import json
import queue
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

NODE = "oracle"
LISTS = {
    "pods": ("v1", "PodList"),
    "nodes": ("v1", "NodeList"),
    "services": ("v1", "ServiceList"),
    "csidrivers": ("storage.k8s.io/v1", "CSIDriverList"),
    "runtimeclasses": ("node.k8s.io/v1", "RuntimeClassList"),
}


def uid(name: str) -> str:
    return str(uuid.uuid5(uuid.NAMESPACE_OID, name))


def with_defaults(pod: dict) -> dict:
    """The pod as an API server would store it; notably, a missing request takes the limit."""
    pod = copy.deepcopy(pod)
    meta, spec = pod["metadata"], pod["spec"]
    meta["uid"] = uid(meta["name"])
    meta["creationTimestamp"] = "2025-01-01T00:00:00Z"
    spec["nodeName"] = NODE
    spec.setdefault("restartPolicy", "Always")
    spec.setdefault("dnsPolicy", "Default")
    spec.setdefault("enableServiceLinks", False)
    spec.setdefault("terminationGracePeriodSeconds", 30)
    for container in spec.get("initContainers", []) + spec["containers"]:
        container.setdefault("imagePullPolicy", "IfNotPresent")
        resources = container.get("resources", {})
        if "limits" in resources:
            resources["requests"] = resources["limits"] | resources.get("requests", {})
    pod["status"] = {"phase": "Pending"}
    return pod


class ApiServer(ThreadingHTTPServer):
    """Listens on loopback. `statuses` yields (pod name, status patch) as the kubelet reports."""

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.pods: dict[str, dict] = {}
        self.node: dict | None = None
        self.events: dict[str, queue.Queue[bytes]] = {resource: queue.Queue() for resource in LISTS}
        self.statuses: queue.Queue[tuple[str, dict]] = queue.Queue()
        self.node_settled = threading.Event()  # The kubelet's last report changed no amount.
        self._revisions = itertools.count(2)
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def add(self, pod: dict) -> str:
        """Bind a pod to the node and return its UID."""
        pod = with_defaults(pod)
        self.pods[pod["metadata"]["name"]] = pod
        self._announce("pods", "ADDED", pod)
        return pod["metadata"]["uid"]

    def remove(self, name: str) -> None:
        self._announce("pods", "DELETED", self.pods.pop(name))

    def register(self, node: dict) -> None:
        """Keep the capacity and allocatable that the kubelet computed, and call the node ready."""
        node["status"]["conditions"] = [{"type": "Ready", "status": "True"}]
        self.node = node
        self._announce("nodes", "ADDED", node)

    def update_node(self, status: dict) -> None:
        """Of a status patch, only the amounts are kept. Devices are reported in this way."""
        changes = {key: status[key] for key in ("capacity", "allocatable") if key in status}
        if not changes:
            return self.node_settled.set()
        self.node_settled.clear()
        for key, amounts in changes.items():
            self.node["status"][key] |= amounts
        return self._announce("nodes", "MODIFIED", self.node)

    def find(self, path: str) -> dict | None:
        """The pod or node that a URL path names."""
        *_, resource, name = path.removesuffix("/status").split("/")
        return {"pods": self.pods.get(name), "nodes": self.node}.get(resource)

    def _announce(self, resource: str, kind: str, item: dict) -> None:
        item["metadata"]["resourceVersion"] = str(next(self._revisions))
        self.events[resource].put(json.dumps({"type": kind, "object": item}).encode() + b"\n")

    def handle_error(self, request, client_address) -> None:
        """Connections break when the kubelet is stopped; that is not worth a traceback."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: ApiServer

    def do_GET(self) -> None:
        url = urlsplit(self.path)
        last = url.path.rpartition("/")[2]
        if "watch" in parse_qs(url.query):
            self._watch(self.server.events[last])
        elif last in LISTS:
            version, kind = LISTS[last]
            self._reply(
                {
                    "apiVersion": version,
                    "kind": kind,
                    "metadata": {"resourceVersion": "1"},
                    "items": [],
                }
            )
        else:
            self._reply(self.server.find(url.path))

    def do_PATCH(self) -> None:
        patch = self._body()
        item = self.server.find(urlsplit(self.path).path)
        if item and item["kind"] == "Node":
            self.server.update_node(patch.get("status", {}))
        self._reply(item)
        if item and item["kind"] == "Pod":
            self.server.statuses.put((item["metadata"]["name"], patch["status"]))

    def do_POST(self) -> None:
        item = self._body()
        if item.get("kind") == "Node":
            self.server.register(item)
        self._reply(item)

    def do_PUT(self) -> None:
        self.do_POST()

    def do_DELETE(self) -> None:
        self._body()
        self._reply(None)

    def _body(self) -> dict:
        return json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")

    def _reply(self, found: dict | None) -> None:
        missing = {
            "apiVersion": "v1",
            "kind": "Status",
            "status": "Failure",
            "reason": "NotFound",
            "code": 404,
        }
        body = json.dumps(found or missing).encode()
        self.send_response(200 if found else 404)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def _watch(self, events: queue.Queue) -> None:
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        while True:
            event = events.get()
            self.wfile.write(b"%x\r\n%s\r\n" % (len(event), event))

    def log_message(self, *args) -> None:
        pass
