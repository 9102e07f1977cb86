"""Stands in for a kubelet: runs a workload's container as a process that has only its mounts."""

import re
import shutil
import subprocess
import sys
import urllib.request
from contextlib import contextmanager, suppress

from lab.control_plane import HOST, free_ports
from tests.cluster import until
from tests.deploy import chart

_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def mount(spec, host, into, config_maps):
    """Copy what the container would see of a node's folder, and of the ConfigMaps."""
    volumes = {volume["name"]: volume for volume in spec["volumes"]}
    for each in sorted(spec["containers"][0]["volumeMounts"], key=lambda each: each["mountPath"]):
        volume, target = volumes[each["name"]], into / each["mountPath"].lstrip("/")
        if "hostPath" in volume:
            shutil.copytree(host / volume["hostPath"]["path"].lstrip("/"), target, symlinks=True)
            continue
        if target.is_relative_to(into / "host"):
            shutil.rmtree(target)  # it must exist: a runtime cannot make it in a read-only mount
        target.mkdir(parents=True)
        if "configMap" in volume:
            for name, text in config_maps(volume["configMap"]["name"]).items():
                (target / name).write_text(text)


@contextmanager
def running(cluster, kind, name, namespace, node, host, folder):
    """Waits until both probes pass. Paths and the port are moved, and nothing else."""
    spec = cluster.get(kind, name, namespace)["spec"]["template"]["spec"]
    [container], (port,) = spec["containers"], free_ports(1)
    mount(spec, host, folder, lambda name: cluster.get("ConfigMap", name, namespace)["data"])
    user = {"token": chart.token(cluster, spec["serviceAccountName"], node, namespace)}
    kubeconfig = cluster.write_kubeconfig(folder / "kubeconfig", user)

    ports = {each["name"]: each["containerPort"] for each in container["ports"]}
    probes = [container[each]["httpGet"] for each in ("livenessProbe", "readinessProbe")]
    [declared] = {ports[probe["port"]] for probe in probes}
    fields = {"spec.nodeName": node}
    env = {e["name"]: e["valueFrom"]["fieldRef"]["fieldPath"] for e in container.get("env", ())}
    args = [re.sub(r"\$\((\w+)\)", lambda v: fields[env[v[1]]], arg) for arg in container["args"]]
    args[args.index(f"--listen=:{declared}")] = f"--listen={HOST}:{port}"
    args = [arg.replace("=/", f"={folder}/") for arg in args]

    def passes(probe):
        assert process.poll() is None
        with suppress(OSError), _DIRECT.open(f"http://{HOST}:{port}{probe['path']}"):
            return True
        return False

    command = [sys.executable, "-m", "corefit", *args, f"--kubeconfig={kubeconfig}"]
    with subprocess.Popen(command) as process:
        try:
            until(lambda: all(map(passes, probes)), 120)
            yield
        finally:
            process.terminate()
    assert process.returncode == 0
