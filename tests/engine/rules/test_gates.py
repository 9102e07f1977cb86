from tests.engine.making import decide, engine_of, node, pod


def test_a_gated_pod_waits_and_names_its_gates():
    gated = pod("web", schedulingGates=[{"name": "a.io/quota"}, {"name": "b.io/review"}])
    message = decide(engine_of(node("a")), gated).message
    assert "waiting for scheduling gates: [a.io/quota b.io/review]" in message
