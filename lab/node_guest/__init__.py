"""A real Kubernetes node in a QEMU guest: Debian, cgroup v2, containerd with NRI, and the kubelet.

`build-image` and `build-store` make its disks. Each boot starts afresh, and joins a control plane
on loopback through an ssh tunnel, which is the guest's only way out. In the guest there are:

* the units `containerd` and `kubelet`, and NRI at /var/run/nri/nri.sock;
* the images lab.invalid/busybox:1 and lab.invalid/pause:1, and `make-image` to make more;
* the Dockerfile's image, registry.example/corefit, of this tree as 0.1.0 and of the first release;
* an administrator's kubeconfig at /etc/kubernetes/kubeconfig;
* `corefit`, which runs a copy of this working tree;
* a network for pods, on which the API server answers at the address of its Service.

Whatever boots a guest must run under `lab/node_guest/isolated`, which says why.
The CPUs are emulated: test behaviour here, never speed, and start one or two pods at a time.
It is run with QEMU 10.0, which Debian 12 has in bookworm-backports. Under 7.2 the guest's kernel
has panicked.
"""

import fcntl
import json
import shlex
import subprocess
import sys
import tempfile
import time
import urllib.request
from contextlib import ExitStack, suppress
from pathlib import Path
from urllib.error import HTTPError

from lab.control_plane import HOST, SERVICE_ADDRESS, free_ports

PROJECT = Path(__file__).resolve().parents[2]
IMAGE = PROJECT / ".tools/node-guest"
LOCK = Path(tempfile.gettempdir(), "corefit-node-guest.lock")

NODE, ADDRESS = "guest", "10.0.2.15"
BUSYBOX = "lab.invalid/busybox:1"
KUBECONFIG = "/etc/kubernetes/kubeconfig"
PATIENCE = 900  # seconds, for anything

# Each socket is a NUMA node, and each die has an L3 cache. A core's threads are numbered together.
SOCKETS, DIES, CORES, THREADS = 2, 2, 2, 2
NODE_MEGABYTES = 2048

_AGENT_PORT = 9102
_DROP_IN = "/etc/kubernetes/kubelet.conf.d/lab.conf"
_KERNEL_FLAGS = (
    "console=ttyS0 quiet panic=-1 mitigations=off nowatchdog tsc=reliable init_on_alloc=0 "
    "numa_balancing=disable apparmor=0 audit=0 net.ifnames=0 rw"
)


class Guest:
    """Runs for the length of a `with` block, which waits until the machine has no other guest."""

    def __init__(self, cluster, containerd=1, oci_runtime="runc"):
        self.cluster, self.containerd, self.oci_runtime = cluster, containerd, oci_runtime
        self._kubelet_fields = {}
        self._opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def __enter__(self):
        if not (IMAGE / "store.img").exists():
            raise RuntimeError(f"there is no image in {IMAGE}; `make test-node` builds one")
        if ADDRESS not in subprocess.check_output(["ip", "address", "show", "lo"], text=True):
            raise RuntimeError("run this under lab/node_guest/isolated")
        self._stack = ExitStack()
        with self._stack:
            lock = self._stack.enter_context(LOCK.open("a"))
            print(f"taking {LOCK}", file=sys.stderr)
            fcntl.flock(lock, fcntl.LOCK_EX)
            self._home = Path(self._stack.enter_context(tempfile.TemporaryDirectory()))
            self._ssh_port, self._kubelet_port, self._agent_port = free_ports(3)
            self._boot()
            self._join()
            self._stack = self._stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def run(self, script, stdin=b"", check=True):
        """The output of a shell script, run as root."""
        command = [*self._ssh, NODE, script]
        done = subprocess.run(command, input=stdin, capture_output=True, timeout=PATIENCE)
        if check and done.returncode:
            raise RuntimeError(f"status {done.returncode} from `{script}`: {done.stderr.decode()}")
        return done.stdout.decode()

    def write(self, path, text):
        self.run(f"cat >{path}.new && mv {path}.new {path}", text.encode())

    def log(self, unit, lines=200):
        return self.run(f"journalctl -o cat -n {lines} -u {unit}")

    def until(self, probe):
        """The first true value that `probe()` returns."""
        deadline = time.monotonic() + PATIENCE
        while not (found := probe()):
            if self._qemu.poll() is not None or time.monotonic() > deadline:
                console = (self._home / "console.log").read_text(errors="replace")[-1000:]
                raise TimeoutError(f"gave up on the guest, whose console ends: {console}")
            time.sleep(0.5)
        return found

    def copy_sources(self):
        tar = ["tar", "-c", "-C", PROJECT, "--exclude=__pycache__", "src/corefit"]
        self.run("tar -x -C /opt/corefit", subprocess.run(tar, stdout=subprocess.PIPE).stdout)

    def configure_kubelet(self, **fields):
        """Restart it with these fields and no checkpoints, unless they are in force already."""
        if fields == self._kubelet_fields:
            return
        kind = {"apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration"}
        self.write(_DROP_IN, json.dumps(kind | fields))
        self.run("systemctl stop kubelet && rm -f /var/lib/kubelet/*_manager_state")
        self.run("systemctl start kubelet")
        self._kubelet_fields = fields
        self.until(lambda: self.run("ls /var/lib/kubelet/cpu_manager_state", check=False))

    def start_agent(self, *flags, config=None, kubeconfig=None, wait=True):
        """As the unit `corefit-agent`. `kubeconfig` is a file of the host's."""
        self.configure_agent(config or {})
        self.write("/etc/corefit.kubeconfig", (kubeconfig or self.cluster.kubeconfig).read_text())
        self.run(
            f"systemd-run --collect --unit=corefit-agent corefit agent --node-name={NODE} "
            "--config=/etc/corefit.yaml --kubeconfig=/etc/corefit.kubeconfig "
            f"--listen={HOST}:{_AGENT_PORT} {shlex.join(flags)}"
        )
        if wait:
            self.until(self._agent_is_ready)

    def configure_agent(self, config):
        self.write("/etc/corefit.yaml", json.dumps(config))

    def stop_agent(self, signal="TERM"):
        self.run(f"systemctl kill -s {signal} corefit-agent", check=False)
        self.until(lambda: not self.agent_runs())

    def agent_runs(self):
        state = self.run("systemctl is-active corefit-agent", check=False).strip()
        return state not in ("inactive", "failed")

    def ask_agent(self, path):
        """The text of `/metrics` or a probe, or None if there is no good answer."""
        url = f"http://{HOST}:{self._agent_port}{path}"
        with suppress(OSError), self._opener.open(url, timeout=PATIENCE) as answer:
            return answer.read().decode()
        return None

    def _agent_is_ready(self):
        if self.ask_agent("/readyz"):
            return True
        if not self.agent_runs():
            raise RuntimeError(f"the agent ended:\n{self.log('corefit-agent')}")
        time.sleep(2)  # each question costs the guest dear
        return False

    def _spawn(self, *command):
        """A process that ends with the block, or with this process should that be killed."""
        process = subprocess.Popen(
            ["setpriv", "--pdeathsig=KILL", *map(str, command)], stdin=subprocess.DEVNULL
        )
        self._stack.callback(process.wait)
        self._stack.callback(process.kill)
        return process

    def _boot(self):
        size = DIES * CORES * THREADS
        options = [
            ("-machine", "q35"),
            # One host thread for all CPUs is cheaper than many, when the host has few cores.
            ("-accel", "tcg,thread=single"),
            # An emulated EPYC has one L3 a socket, not one a die. And QEMU 10.0 aborts if the
            # highest CPUID leaf, which answers for all unknown ones, is the topology's (31).
            ("-cpu", "Nehalem,level=32"),
            ("-smp", f"sockets={SOCKETS},dies={DIES},cores={CORES},threads={THREADS}"),
            ("-m", f"{SOCKETS * NODE_MEGABYTES}M"),
            ("-kernel", IMAGE / "vmlinuz"),
            ("-initrd", IMAGE / "initrd"),
            ("-append", _KERNEL_FLAGS),
            ("-drive", f"file={IMAGE}/base.img,format=raw,if=virtio,snapshot=on"),
            ("-drive", f"file={IMAGE}/store.img,format=raw,if=virtio,snapshot=on"),
            ("-device", "virtio-rng-pci"),
            (
                "-netdev",
                f"user,id=net,restrict=on,ipv6=off,hostfwd=tcp:{HOST}:{self._ssh_port}-:22",
            ),
            ("-device", "virtio-net-pci,netdev=net,romfile="),
            ("-serial", f"file:{self._home}/console.log"),
            ("-display", "none"),
            ("-nodefaults", "-no-reboot"),
        ]
        for n in range(SOCKETS):
            options += [
                ("-object", f"memory-backend-ram,id=m{n},size={NODE_MEGABYTES}M"),
                ("-numa", f"node,memdev=m{n},cpus={n * size}-{(n + 1) * size - 1}"),
            ]
        self._qemu = self._spawn("qemu-system-x86_64", *(word for o in options for word in o))
        self.until(self._connect)

    @property
    def _ssh(self):
        settings = {
            "HostName": HOST,
            "Port": self._ssh_port,
            "User": "root",
            "IdentityFile": IMAGE / "key",
            "IdentitiesOnly": "yes",
            "HostKeyAlias": NODE,
            "UserKnownHostsFile": IMAGE / "known_hosts",
            "KexAlgorithms": "curve25519-sha256",
            "ControlPath": self._home / "ssh",
            "BatchMode": "yes",
            "LogLevel": "QUIET",
        }
        return ["ssh", "-F", "none", *(f"-o{name}={value}" for name, value in settings.items())]

    def _connect(self):
        """One connection carries every command and tunnel. It ends when the guest does."""
        server, kubelet = f"{HOST}:{self.cluster.port}", f"{HOST}:{self._kubelet_port}"
        agent = f"{HOST}:{self._agent_port}:{HOST}:{_AGENT_PORT}"
        inward = f"-L{ADDRESS}:{self._kubelet_port}:{kubelet}", f"-L{agent}"
        tunnels = f"-R{server}:{server}", f"-R{SERVICE_ADDRESS}:443:{server}", *inward
        master = "-MfN", "-oExitOnForwardFailure=yes", "-oConnectTimeout=15"
        quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
        return subprocess.run([*self._ssh, *master, *tunnels, NODE], **quiet).returncode == 0

    def _join(self):
        # Emulated CPUs take turns, so threads that wait for each other do far better on one.
        for unit in "init.scope", "system.slice":
            self.run(f"systemctl set-property --runtime {unit} AllowedCPUs=0")
        self.write(KUBECONFIG, self.cluster.kubeconfig.read_text())
        start = Path(__file__).with_name("start-node").read_bytes()
        self.run(f"sh -s {self._kubelet_port} {self.containerd} {self.oci_runtime}", start)
        self.copy_sources()
        self.until(self._is_ready)
        # With an external cloud provider, the kubelet leaves its address and a taint to us.
        # On the host, that address takes `kubectl logs`, `exec` and `configz` through the tunnel.
        addresses = [{"type": "InternalIP", "address": ADDRESS}]
        self._node("/status", "PATCH", {"status": {"addresses": addresses}})
        self._node("", "PATCH", {"spec": {"taints": None}})

    def _is_ready(self):
        with suppress(HTTPError):
            conditions = self._node()["status"].get("conditions", ())
            return any((each["type"], each["status"]) == ("Ready", "True") for each in conditions)
        return False

    def _node(self, part="", method="GET", body=None):
        url = f"{self.cluster.server}/api/v1/nodes/{NODE}{part}"
        return json.loads(self.cluster.fetch(url, method, body, "application/merge-patch+json"))
