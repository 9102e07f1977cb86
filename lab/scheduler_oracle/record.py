"""Put a draft case to a real kube-scheduler.

The scheduler runs as a user who can only read. It filters, scores and picks victims as usual, but
its binds, volume updates and evictions are refused, so every probe meets the same cluster. Scores
and messages come from its log. Feasible nodes and preemption candidates come from an extender that
takes note and then fails, which the scheduler is told to ignore.
"""

import json
import queue
import subprocess
import tempfile
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from lab.control_plane import HOST, ControlPlane
from lab.scheduler_oracle.api import Api
from lab.scheduler_oracle.cases import configuration, pod_key

_RBAC = "rbac.authorization.k8s.io"
_READER = "oracle"
_NO_FIT = "Unable to schedule pod; no fit; waiting"


class _PluginFailed(RuntimeError):
    """The scheduler gave an error, and no answer."""


def record(drafts):
    """Yield each draft with kube-scheduler's answers."""
    with (
        tempfile.TemporaryDirectory(prefix="oracle-") as home,
        ControlPlane(home) as plane,
        ThreadingHTTPServer((HOST, 0), _Listener) as extender,
    ):
        threading.Thread(target=extender.serve_forever, daemon=True).start()
        try:
            yield from map(_Recorder(plane, extender).record, drafts)
        finally:
            extender.shutdown()


class _Listener(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        # A pod may be tried again before it is deleted; only its first attempt counts.
        self.server.calls.setdefault((self.path, body["Pod"]["metadata"]["uid"]), body)
        self.send_error(501)

    def log_message(self, *args):
        pass


class _Recorder:
    def __init__(self, plane, extender):
        self._api, self._home, self._extender = Api(plane), plane.home, extender
        plane.write_kubeconfig(plane.home / "reader", {"token": plane.token, "as": _READER})
        header = {"apiVersion": f"{_RBAC}/v1", "metadata": {"name": _READER}}
        rule = {"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list", "watch"]}
        role = {"apiGroup": _RBAC, "kind": "ClusterRole", "name": _READER}
        binding = {"roleRef": role, "subjects": [role | {"kind": "User"}]}
        self._api.create(header | {"kind": "ClusterRole", "rules": [rule]})
        self._api.create(header | {"kind": "ClusterRoleBinding"} | binding)

    def record(self, draft):
        objects, probes = [self._api.create(item) for item in draft["objects"]], []
        self._extender.calls = {}
        with self._scheduler(draft) as log:
            self._warm_up(draft["probes"][0]["pod"], log)
            for probe in draft["probes"]:
                pod = self._api.create(probe["pod"])
                probes.append({"pod": pod, "expect": self._judge(pod, log)})
        for item in objects:
            if self._api.get(item) != item:
                raise RuntimeError(f"{draft['name']}: {item['metadata']['name']} changed")
            self._api.remove(item)
        return draft | {"objects": objects, "probes": probes}

    def _warm_up(self, pod, log):
        """The scheduler can take its first pods before its volume caches have filled."""
        for attempt in range(20):
            copy = pod | {"metadata": pod["metadata"] | {"name": f"warm-up-{attempt}"}}
            try:
                self._judge(self._api.create(copy), log)
                return
            except _PluginFailed:  # if it lasts, the probe itself will raise it
                continue
            finally:
                time.sleep(0.3)

    @contextmanager
    def _scheduler(self, draft):
        """Run a fresh kube-scheduler, and give the queue of its log entries."""
        extender = {
            "urlPrefix": f"http://{HOST}:{self._extender.server_port}",
            "filterVerb": "filter",
            "preemptVerb": "preempt",
            "ignorable": True,
            "httpTimeout": "60s",
        }
        config = configuration(draft) | {
            "clientConnection": {
                "kubeconfig": str(self._home / "reader"),
                "qps": 1000,
                "burst": 1000,
            },
            "leaderElection": {"leaderElect": False},
            "podInitialBackoffSeconds": 3600,  # a pod whose bind was refused is never assumed again
            "podMaxBackoffSeconds": 3600,
            "extenders": [extender],
        }
        (path := self._home / "scheduler.json").write_text(json.dumps(config))
        flags = [f"--config={path}", "--secure-port=0", "--logging-format=json", "-v=10"]
        log = queue.SimpleQueue()

        def read(lines):
            line = b""
            for line in lines:
                if line.startswith(b"{") and b'"pod":{' in line:
                    log.put(json.loads(line))
            log.put({"ended": line.decode()})

        with subprocess.Popen(["kube-scheduler", *flags], stderr=subprocess.PIPE) as process:
            reader = threading.Thread(target=read, args=[process.stderr])
            reader.start()
            try:
                yield log
            finally:
                process.kill()
                reader.join()

    def _judge(self, pod, log):
        scores, totals, nominated = {}, {}, None
        for entry in _entries(log, pod, _NO_FIT, "Error scheduling pod; retrying"):
            match entry["msg"]:
                case "Plugin scored node for pod":
                    scores.setdefault(entry["node"], {})[entry["plugin"]] = entry["score"]
                case "Calculated node's final score for pod":
                    totals[entry["node"]] = entry["score"]
                case "the target node for the preemption is determined":
                    nominated = entry["node"]
        self._api.remove(pod)
        list(_entries(log, pod, "Delete event for unscheduled pod"))

        uid = pod["metadata"]["uid"]
        if entry["msg"] == _NO_FIT:
            preemption = {"preemption": self._preemption(uid, nominated)} if nominated else {}
            return {"feasible": [], "message": entry["err"]} | preemption
        if f'forbidden: User "{_READER}"' not in entry["err"]:
            raise _PluginFailed(f"{pod_key(pod)}: {entry['err']}")
        nodes = self._extender.calls["/filter", uid]["Nodes"]["items"]
        return {
            "feasible": sorted(node["metadata"]["name"] for node in nodes),
            "scores": dict(sorted(scores.items())),
            "totals": dict(sorted(totals.items())),
        }

    def _preemption(self, uid, node):
        """Drafts give every bound pod its own start time, so no tie is left to chance."""
        candidates = {
            name: {
                "victims": [*map(pod_key, each["Pods"])],
                "pdbViolations": each["NumPDBViolations"],
            }
            for name, each in self._extender.calls["/preempt", uid]["NodeNameToVictims"].items()
        }
        return {"node": node, "victims": candidates[node]["victims"], "candidates": candidates}


def _entries(log, pod, *last):
    """What the log says of the pod, up to one of the messages."""
    while True:
        try:
            entry = log.get(timeout=120)
        except queue.Empty:
            raise TimeoutError(f"kube-scheduler has not answered for {pod_key(pod)}") from None
        if "ended" in entry:
            raise RuntimeError(f"kube-scheduler ended: {entry['ended']}")
        if pod_key({"metadata": entry["pod"]}) == pod_key(pod):
            yield entry
            if entry["msg"] in last:
                return
