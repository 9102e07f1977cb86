"""A scripted API server on loopback, and what the tests of the client share."""

import asyncio
import functools
import json
import sys
from contextlib import asynccontextmanager

from aiohttp import web

from corefit.kube.client import connect


def run_async(test):
    @functools.wraps(test)
    def run(*args, **kwargs):
        asyncio.run(asyncio.wait_for(test(*args, **kwargs), 90))

    return run


def write_kubeconfig(path, server="https://127.0.0.1:1", user=None, name="test", **cluster):
    config = {
        "clusters": [{"name": name, "cluster": {"server": server, **cluster}}],
        "users": [{"name": name, "user": user or {}}],
        "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
        "current-context": name,
    }
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(config))
    return path


def exec_user(folder, *statuses):
    """A plugin that gives each status in turn, and adds a line to `folder/runs` for each run."""
    version = "client.authentication.k8s.io/v1"
    script = f"""
import json, os
with open(os.environ["RUNS"], "a+") as runs:
    runs.seek(0)
    status = {statuses!r}[len(runs.readlines())]
    print(os.environ["KUBERNETES_EXEC_INFO"], file=runs)
print(json.dumps({{"apiVersion": {version!r}, "kind": "ExecCredential", "status": status}}))
"""
    plugin = {"apiVersion": version, "command": sys.executable, "args": ["-Sc", script]}
    runs = {"name": "RUNS", "value": str(folder / "runs")}
    return {"exec": plugin | {"env": [runs], "interactiveMode": "Never"}}


@asynccontextmanager
async def serving(folder, handler, user=None, **options):
    """A client of a server that answers with `handler`."""
    runner = web.ServerRunner(web.Server(handler, handler_cancellation=True))
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        server = f"http://127.0.0.1:{runner.addresses[0][1]}"
        async with connect(write_kubeconfig(folder / "config", server, user), **options) as client:
            yield client
    finally:
        await runner.cleanup()


class Script:
    """Gives each answer once, in order, and then says nothing."""

    def __init__(self, *answers):
        self.answers = list(answers)
        self.requests = []

    async def __call__(self, request):
        await request.read()
        self.requests.append(request)
        answer = self.answers.pop(0) if self.answers else hang
        return await answer(request) if callable(answer) else answer


def status(code, reason="", **headers):
    body = {"kind": "Status", "code": code, "reason": reason, "message": f"because {reason}"}
    return web.json_response(body, status=code, headers=headers)


async def hang(request):
    await asyncio.Future()


async def drop(request):
    request.transport.close()
    await asyncio.Future()


def pod(name, version, uid=None, **more):
    metadata = {"name": name, "namespace": "ns", "uid": uid or name}
    return {"metadata": metadata | {"resourceVersion": str(version)}, **more}


def page(version, *items, rest=""):
    metadata = {"resourceVersion": str(version), "continue": rest}
    return web.json_response({"metadata": metadata, "items": items})


def event(kind, item):
    return json.dumps({"type": kind, "object": item}).encode() + b"\n"


def stream(*chunks, then=None):
    async def answer(request):
        response = web.StreamResponse()
        await response.prepare(request)
        for chunk in chunks:
            await response.write(chunk)
            await asyncio.sleep(0.002)
        return await then(request) if then else response

    return answer


class Reader:
    """Reads a watch as lines of text: `ADDED ns/a`, and `listed` for the marker."""

    def __init__(self, watch):
        self.batches = aiter(watch)
        self.changes = []
        self.lines = []

    async def take(self, count):
        while len(self.lines) < count:
            batch = await anext(self.batches)
            self.changes += batch.changes
            self.lines += [f"{change.type} {change.key}" for change in batch.changes]
            self.lines += ["listed"] * batch.listed
        taken, self.lines = self.lines[:count], self.lines[count:]
        return taken
