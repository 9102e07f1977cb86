"""Create a draft's objects in a control plane, and remove them again."""

import json
import re
import time
from urllib.error import HTTPError


class Refused(RuntimeError):
    def __init__(self, method, path, error):
        super().__init__(f"{method} {path}: {error.read().decode()}")
        self.code = error.code


class Api:
    def __init__(self, plane):
        self._plane = plane
        self._uids = {}

    def create(self, draft):
        """Then give it the status and the deletion state that the draft asks for."""
        # Drafts refer to each other by placeholder uids; the API server assigns the real ones.
        placeholder, text = draft["metadata"].pop("uid", None), json.dumps(draft)
        draft = json.loads(re.sub(r'(?<=")uid:[^"]+', lambda m: self._uids.get(m[0], m[0]), text))
        path = _address(draft)
        if draft["kind"] == "Namespace" and self.get(draft):
            return self._call("PUT", path, draft)
        item = self._call("POST", f"{_collection(draft)}?fieldValidation=Strict", draft)
        self._uids[placeholder] = item["metadata"]["uid"]
        if "status" in draft and draft["kind"] != "Node":
            item = self._call("PATCH", f"{path}/status", {"status": draft["status"]})
        if "deletionTimestamp" in draft["metadata"]:
            self._call("DELETE", path)
            item = self.get(item)
        return item

    def get(self, item):
        try:
            return self._call("GET", _address(item))
        except Refused as error:
            if error.code == 404:
                return None
            raise

    def remove(self, item):
        if item["kind"] == "Namespace":  # left in place, empty
            return
        path = _address(item)
        self._call("DELETE", f"{path}?gracePeriodSeconds=0&propagationPolicy=Background")
        if item["metadata"].get("finalizers"):
            self._call("PATCH", path, {"metadata": {"finalizers": None}})
        if self.get(item):
            raise RuntimeError(f"{path} would outlive its case")

    def _call(self, method, path, body=None, tries=50):
        form = "application/merge-patch+json" if method == "PATCH" else "application/json"
        try:
            item = json.loads(self._plane.fetch(self._plane.server + path, method, body, form))
        except HTTPError as error:
            if error.code != 403 or not tries:
                raise Refused(method, path, error) from None
            time.sleep(0.1)  # admission may not have seen a new PriorityClass yet
            return self._call(method, path, body, tries - 1)
        item["metadata"].pop("managedFields", None)
        return item


def _collection(item):
    root = "api" if item["apiVersion"] == "v1" else "apis"
    namespace = item["metadata"].get("namespace")
    plural = re.sub(r"ys$", "ies", re.sub(r"ss$", "sse", item["kind"].lower()) + "s")
    scope = f"namespaces/{namespace}/" if namespace else ""
    return f"/{root}/{item['apiVersion']}/{scope}{plural}"


def _address(item):
    return f"{_collection(item)}/{item['metadata']['name']}"
