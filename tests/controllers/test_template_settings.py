import json

import pytest

from corefit.controllers.template_settings import settings_differ


def template(container=None, **spec):
    containers = [{"name": "main", "image": "web:1"} | (container or {})]
    return json.dumps({"spec": {"containers": containers, **spec}}).encode()


@pytest.mark.parametrize(
    "changed",
    [
        template({"readinessProbe": {"httpGet": {"port": 80}}}),
        template({"volumeMounts": [{"name": "a", "mountPath": "/a"}]}),
        template({"imagePullPolicy": "Always"}),
        template({"securityContext": {"runAsUser": 7}}),
        template({"env": [{"name": "A", "valueFrom": {"secretKeyRef": {"name": "b"}}}]}),
        template(volumes=[{"name": "a", "configMap": {"name": "settings-5f7c"}}]),
        template(serviceAccountName="web"),
        template(terminationGracePeriodSeconds=60),
    ],
)
def test_any_stated_value_is_a_change(changed):
    assert settings_differ(template(), changed)


def test_what_the_api_server_fills_in_or_drops_is_none():
    written = template(
        {"livenessProbe": {"httpGet": {"port": 80}}, "args": [], "stdin": False},
        serviceAccountName="web",
        volumes=[{"name": "a", "emptyDir": {"sizeLimit": "1024Mi"}}],
    )
    probe = {"httpGet": {"port": 80, "path": "/", "scheme": "HTTP"}, "periodSeconds": 10}
    stored = template(
        {"livenessProbe": probe, "imagePullPolicy": "IfNotPresent"},
        serviceAccountName="web",
        serviceAccount="web",
        securityContext={},
        volumes=[{"name": "a", "emptyDir": {"sizeLimit": "1Gi"}}],
    )
    assert not settings_differ(written, stored)
