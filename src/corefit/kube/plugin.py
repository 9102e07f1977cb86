"""Running a kubeconfig's exec plugin (client.authentication.k8s.io)."""

import asyncio
import os
from datetime import datetime

import msgspec

from corefit import documents
from corefit.errors import InputError, within
from corefit.kube.kubeconfig import ApiServer, ExecPlugin

# The wait is this long because a person may have to sign in with a browser.
_TIMEOUT = 300


class Issued(msgspec.Struct, rename="camel"):
    token: str | None = None
    client_certificate_data: str | None = None
    client_key_data: str | None = None
    expiration_timestamp: datetime | None = None


class _ExecCredential(msgspec.Struct, rename="camel"):
    api_version: str
    status: Issued


async def run(plugin: ExecPlugin, cluster: ApiServer) -> Issued:
    with within(f"exec plugin {plugin.command}"):
        answer = documents.decode(await _output(plugin, cluster), _ExecCredential)
        if answer.api_version != plugin.api_version:
            raise InputError(f"answered in {answer.api_version}, not {plugin.api_version}")
        issued = answer.status
        if not (issued.token or (issued.client_certificate_data and issued.client_key_data)):
            raise InputError("gave neither a token nor a certificate with its key")
        return issued


async def _output(plugin: ExecPlugin, cluster: ApiServer) -> bytes:
    interactive = plugin.interactive_mode != "Never" and os.isatty(0)
    if plugin.interactive_mode == "Always" and not interactive:
        raise InputError("needs a terminal (interactiveMode: Always)")
    spec: dict[str, object] = {"interactive": interactive}
    if plugin.provide_cluster_info:
        spec["cluster"] = cluster
    question = {"apiVersion": plugin.api_version, "kind": "ExecCredential", "spec": spec}
    environment = os.environ | {each.name: each.value for each in plugin.env or ()}
    environment["KUBERNETES_EXEC_INFO"] = msgspec.json.encode(question).decode()
    try:
        # Standard error is left as ours: that is where a plugin asks its user to sign in.
        process = await asyncio.create_subprocess_exec(
            plugin.command,
            *plugin.args or (),
            env=environment,
            stdin=None if interactive else asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE,
        )
    except OSError as error:
        raise InputError(f"{error.strerror}. {plugin.install_hint or ''}".strip()) from None
    try:
        async with asyncio.timeout(_TIMEOUT):
            output, _ = await process.communicate()
    except TimeoutError:
        raise InputError(f"gave no answer in {_TIMEOUT} s") from None
    finally:
        if process.returncode is None:
            process.kill()
            await process.wait()
    if process.returncode:
        raise InputError(f"ended with status {process.returncode}")
    return output
