"""What makes a bare API server a cluster that can run a chart."""

import subprocess
from contextlib import ExitStack, contextmanager

from lab.control_plane import ControlPlane


@contextmanager
def running(plane: ControlPlane):
    """Runs kube-controller-manager and kube-scheduler, which log into the control plane's home."""
    programs = {
        "kube-controller-manager": (
            f"--root-ca-file={plane.ca}",
            f"--service-account-private-key-file={plane.home}/signing.key",
            # An emulated node that is busy can be silent for minutes, and is not lost for that.
            "--node-monitor-grace-period=30m",
        ),
        "kube-scheduler": (),
    }
    common = f"--kubeconfig={plane.kubeconfig}", "--leader-elect=false", "--secure-port=0"
    with ExitStack() as stack:
        for name, flags in programs.items():
            log = stack.enter_context((plane.home / f"{name}.log").open("wb"))
            command = ["setpriv", "--pdeathsig=KILL", name, *common, *flags]
            process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
            stack.callback(process.wait)
            stack.callback(process.kill)
        yield
