"""A throw-away Kubernetes control plane (etcd and kube-apiserver) on loopback.

    python -m lab.control_plane up DIR [FLAG...]   start it and print the kubeconfig's path
    python -m lab.control_plane down DIR           end the processes that `up` recorded

Needs etcd, kube-apiserver and openssl on PATH. Extra flags go to kube-apiserver. DIR receives the
logs, NAME.pid files and a kubeconfig (JSON, a cluster-admin token). Every start is empty, with
RBAC on. There are no kubelets and no controllers, so:

* the admission plugins that wait for one are off: new nodes get no not-ready taint, pods need
  no service account, volumes and claims get no protection finalizer;
* bound pods must be deleted with a grace period of zero;
* nothing collects garbage, empties a deleted namespace or fills aggregated roles.
"""

import base64
import json
import secrets
import shutil
import socket
import ssl
import subprocess
import sys
import time
import urllib.error
import urllib.request
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil

HOST = "127.0.0.1"
PROGRAMS = ("kube-apiserver", "etcd")
NEW_KEY = ("-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1", "-nodes")
SERVICE_ADDRESS = "10.96.0.1"  # Pods know the API server by the first address of the Services.


class ControlPlane:
    """Runs for the length of a `with` block. Flags go to kube-apiserver."""

    plugins_off = "ServiceAccount,TaintNodesByCondition,StorageObjectInUseProtection"

    def __init__(self, home, *flags):
        self.home = Path(home).resolve()
        self.flags = flags
        self.kubeconfig = self.home / "kubeconfig"
        # One self-signed certificate serves, and signs clients' certificates too.
        self.ca, self._key = self.home / "server.crt", self.home / "server.key"
        self.token = secrets.token_hex(24)
        etcd_port, peer_port, self.port = free_ports(3)
        self.server = f"https://{HOST}:{self.port}"
        self._etcd, self._peer = f"http://{HOST}:{etcd_port}", f"http://{HOST}:{peer_port}"
        self.processes = {}

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()

    def start(self):
        if missing := [name for name in (*PROGRAMS, "openssl") if not shutil.which(name)]:
            raise RuntimeError(f"not on PATH: {', '.join(missing)}")
        if any(_recorded(self.home, name) for name in PROGRAMS):
            raise RuntimeError(f"already running in {self.home}")
        self.home.mkdir(mode=0o700, parents=True, exist_ok=True)
        shutil.rmtree(self.home / "etcd-data", ignore_errors=True)
        self._write_credentials()
        try:
            self._start_etcd()
            self.start_api_server()
        except BaseException:
            self.stop()
            raise

    def stop(self):
        for name in PROGRAMS:
            self._kill(name)

    def start_api_server(self):
        signing_key = self.home / "signing.key"
        self._spawn(
            "kube-apiserver",
            f"--etcd-servers={self._etcd}",
            f"--bind-address={HOST}",
            f"--advertise-address={HOST}",
            f"--secure-port={self.port}",
            "--endpoint-reconciler-type=none",
            f"--tls-cert-file={self.ca}",
            f"--tls-private-key-file={self._key}",
            f"--client-ca-file={self.ca}",
            f"--token-auth-file={self.home}/tokens.csv",
            "--authorization-mode=Node,RBAC",
            f"--service-account-issuer={self.server}",
            f"--service-account-key-file={signing_key}",
            f"--service-account-signing-key-file={signing_key}",
            "--service-cluster-ip-range=10.96.0.0/16",
            "--allow-privileged",
            f"--disable-admission-plugins={self.plugins_off}",
            *self.flags,
        )
        for path in ("readyz", "api/v1/namespaces/default"):
            self._wait_for("kube-apiserver", f"{self.server}/{path}")

    def stop_api_server(self):
        self._kill("kube-apiserver")

    def restart_api_server(self):
        """Kill it, which cuts every connection, and start it on the same port and data."""
        self.stop_api_server()
        self.start_api_server()

    def compact(self):
        """Make etcd forget its history. The API server's cache keeps its own until a restart."""
        status = json.loads(self.fetch(f"{self._etcd}/v3/maintenance/status", "POST", {}))
        wanted = {"revision": status["header"]["revision"], "physical": True}
        try:
            self.fetch(f"{self._etcd}/v3/kv/compaction", "POST", wanted)
        except urllib.error.HTTPError as error:
            if b"has been compacted" not in error.read():
                raise

    def client_certificate(self, user, group="system:masters"):
        """The paths of a new certificate, and its key, that the API server accepts."""
        cert, key = self.home / f"client-{user}.crt", self.home / f"client-{user}.key"
        signed = ("-subj", f"/CN={user}/O={group}", "-CA", self.ca, "-CAkey", self._key)
        _openssl("req", "-x509", *NEW_KEY, *signed, "-keyout", key, "-out", cert)
        return cert, key

    def write_kubeconfig(self, path, user, server=None):
        """A kubeconfig with these credentials; `server` may name a proxy in front of ours."""
        ca = base64.b64encode(self.ca.read_bytes()).decode()
        cluster = {"server": server or self.server, "certificate-authority-data": ca}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "lab", "cluster": cluster}],
            "users": [{"name": "lab", "user": user}],
            "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": "lab"}}],
            "current-context": "lab",
        }
        path.touch(mode=0o600)
        path.write_text(json.dumps(config, indent=2))
        return path

    def fetch(self, url, method="GET", body=None, content_type="application/json"):
        """The answer's bytes, as the administrator. A refusal raises `urllib.error.HTTPError`."""
        headers = {"Content-Type": content_type}
        if url.startswith(self.server):
            headers["Authorization"] = f"Bearer {self.token}"
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(url, data, headers, method=method)
        with self._opener.open(request, timeout=60) as response:
            return response.read()

    def _write_credentials(self):
        tokens = self.home / "tokens.csv"
        tokens.touch(mode=0o600)
        tokens.write_text(f"{self.token},admin,admin,system:masters\n")
        _openssl("genrsa", "-out", self.home / "signing.key", "2048")
        names = ("-subj", "/CN=lab", "-addext", f"subjectAltName=IP:{HOST},IP:{SERVICE_ADDRESS}")
        _openssl("req", "-x509", *NEW_KEY, *names, "-keyout", self._key, "-out", self.ca)
        self.write_kubeconfig(self.kubeconfig, {"token": self.token})
        self._opener = urllib.request.build_opener(
            urllib.request.ProxyHandler({}),
            urllib.request.HTTPSHandler(context=ssl.create_default_context(cafile=self.ca)),
        )

    def _start_etcd(self):
        self._spawn(
            "etcd",
            f"--data-dir={self.home}/etcd-data",
            f"--listen-client-urls={self._etcd}",
            f"--advertise-client-urls={self._etcd}",
            f"--listen-peer-urls={self._peer}",
            f"--initial-advertise-peer-urls={self._peer}",
            f"--initial-cluster=default={self._peer}",
            "--unsafe-no-fsync",
        )
        self._wait_for("etcd", f"{self._etcd}/health")

    def _spawn(self, name, *flags):
        with (self.home / f"{name}.log").open("ab") as log:
            self.processes[name] = process = subprocess.Popen(
                [name, *flags], stdin=subprocess.DEVNULL, stdout=log, stderr=log, process_group=0
            )
        (self.home / f"{name}.pid").write_text(f"{process.pid}\n")

    def _kill(self, name):
        if process := self.processes.pop(name, None):
            process.kill()  # the data is disposable, and a graceful stop waits on watches
            process.wait()
            (self.home / f"{name}.pid").unlink(missing_ok=True)

    def _wait_for(self, name, url):
        deadline = time.monotonic() + 120
        while self.processes[name].poll() is None and time.monotonic() < deadline:
            with suppress(OSError):
                self.fetch(url)
                return
            time.sleep(0.1)
        log = (self.home / f"{name}.log").read_text()
        raise RuntimeError(f"{name} did not become ready. Its log ends:\n{log[-2000:]}")


def free_ports(count):
    with ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server((HOST, 0))) for _ in range(count)]
        return [each.getsockname()[1] for each in sockets]


def down(home):
    """End a control plane that another process started."""
    for name in PROGRAMS:
        if process := _recorded(home, name):
            process.kill()
            while _recorded(home, name):
                time.sleep(0.05)
        (home / f"{name}.pid").unlink(missing_ok=True)


def _recorded(home, name):
    """The process in the pid file, provided it still is the one started for this folder."""
    with suppress(FileNotFoundError, psutil.Error):
        process = psutil.Process(int((home / f"{name}.pid").read_text()))
        if any(f"={home}/" in word for word in process.cmdline()):
            return process
    return None


def _openssl(*words):
    subprocess.run(["openssl", *words], check=True, capture_output=True)


def main():
    match sys.argv[1:]:
        case ["up", home, *flags]:
            plane = ControlPlane(home, *flags)
            try:
                plane.start()
            except RuntimeError as error:
                sys.exit(str(error))
            print(plane.kubeconfig)
        case ["down", home]:
            down(Path(home).resolve())
        case _:
            sys.exit(__doc__)


if __name__ == "__main__":
    main()
