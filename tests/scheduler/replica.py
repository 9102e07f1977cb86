"""`corefit scheduler` as a process, and a proxy that can mistreat its connections."""

import json
import signal
import socket
import subprocess
import sys
import threading
import urllib.request
from contextlib import suppress

from prometheus_client.parser import text_string_to_metric_families

from lab.control_plane import HOST, free_ports
from tests.cluster import until
from tests.scheduler.objects import configuration

_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class Replica:
    def __init__(self, folder, kubeconfig, **fields):
        (self._port,) = free_ports(1)
        config, self._log = folder / f"{self._port}.json", folder / f"{self._port}.log"
        config.write_text(json.dumps(configuration(**fields)))
        flags = [f"--config={config}", f"--kubeconfig={kubeconfig}", "--namespace=kube-system"]
        command = [sys.executable, "-m", "corefit", "scheduler", f"--listen={HOST}:{self._port}"]
        with self._log.open("wb") as log:
            self.process = subprocess.Popen([*command, *flags], stdout=log, stderr=log)

    @property
    def log(self):
        return self._log.read_text()

    def ready(self):
        until(lambda: self._get("readyz"), timeout=90)
        return self

    def samples(self):
        families = text_string_to_metric_families(self._get("metrics") or "")
        return [sample for family in families for sample in family.samples]

    def metric(self, name, /, **labels):
        """The sum of the samples that have these labels."""
        found = (s for s in self.samples() if s.name == name and labels.items() <= s.labels.items())
        return sum(sample.value for sample in found)

    def leading(self):
        return self.metric("leader_election_master_status") == 1

    def pause(self):
        self.process.send_signal(signal.SIGSTOP)

    def resume(self):
        self.process.send_signal(signal.SIGCONT)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def _get(self, path):
        assert self.process.poll() is None, self.log
        with (
            suppress(OSError),
            _DIRECT.open(f"http://{HOST}:{self._port}/{path}", None, 20) as page,
        ):
            return page.read().decode()
        return None


class Proxy:
    """Passes bytes to a port on loopback. While `flowing` is clear, requests are held up."""

    def __init__(self, port):
        self.flowing = threading.Event()
        self.flowing.set()
        self._port, self._sockets = port, set()
        self._listener = socket.create_server((HOST, 0), backlog=256)
        self.server = f"https://{HOST}:{self._listener.getsockname()[1]}"
        threading.Thread(target=self._accept, daemon=True).start()

    def drop(self):
        for each in self._sockets.copy():
            _hang_up(each)

    def close(self):
        _hang_up(self._listener)
        self._listener.close()
        self.flowing.set()
        self.drop()

    def _accept(self):
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                threading.Thread(target=self._serve, args=(client,), daemon=True).start()

    def _serve(self, client):
        with client, suppress(OSError), socket.create_connection((HOST, self._port)) as server:
            self._sockets.add(client)
            threading.Thread(target=_pump, args=(server, client, None), daemon=True).start()
            _pump(client, server, self.flowing)
        self._sockets.discard(client)


def _pump(source, sink, gate):
    with suppress(OSError):
        while data := source.recv(1 << 16):
            if gate:
                gate.wait()
            sink.sendall(data)
    _hang_up(sink)


def _hang_up(connection):
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)
