from corefit.controllers.control_plane import simulate
from tests.objects.written import container, custom, events, new_pods, owned, skipped, workload

SIZE = {"cpu": 4, "memory": "8Gi"}
GUARANTEED = {"requests": SIZE, "limits": SIZE}
INSTANCE = {"cnpg.io/cluster": "x", "cnpg.io/podRole": "instance"}


def postgres(**spec):
    spec = {"instances": 3, "resources": GUARANTEED, "storage": {"size": "1Gi"}} | spec
    return custom("Cluster", "postgresql.cnpg.io", **spec)


def running_instance():
    containers = [container("postgres", SIZE, SIZE), container("mesh", {"cpu": "100m"})]
    volumes = [{"name": "pgdata", "persistentVolumeClaim": {"claimName": "x-2"}}]
    return owned(
        "x-2", "Cluster", "x", INSTANCE, containers=containers, volumes=volumes, nodeName="a"
    )


def claims(pod):
    return [each.persistent_volume_claim.claim_name for each in pod.spec.volumes]


def test_postgres_instances_are_inferred():
    wishes = {"podAntiAffinityType": "required", "topologyKey": "zone", "nodeSelector": {"a": "b"}}
    found = new_pods(postgres(affinity=wishes, walStorage={"size": "1Gi"}))
    assert list(found) == ["x-1", "x-2", "x-3"]
    made = found["x-1"]
    assert (made.spec.requests["cpu"], made.spec.node_selector, claims(made)) == (
        4000,
        {"a": "b"},
        ["x-1", "x-1-wal"],
    )
    assert made.spec.demand.pinned
    assert "inferred" in made.assumptions[0]
    (term,) = made.spec.affinity.pod_anti_affinity.required
    assert (term.topology_key, term.label_selector.matches(made.labels)) == ("zone", True)


def test_a_real_pod_is_counted_once_and_copied_with_its_sidecar():
    found = new_pods(postgres(), running_instance())
    assert list(found) == ["x-1", "x-3"]
    made = found["x-3"]
    assert (made.spec.requests["cpu"], claims(made), made.assumptions) == (4100, ["x-3"], ())


def test_a_real_pod_of_another_size_is_not_copied():
    items = postgres(resources={"limits": SIZE | {"cpu": 8}}), running_instance()
    assert new_pods(*items)["x-3"].spec.requests["cpu"] == 8000
    assert [pod.name for each in simulate(events(*items)).rollouts for pod in each.old] == ["x-2"]


def test_kafka_takes_its_brokers_from_its_pools():
    kafka = custom(
        "Kafka",
        "kafka.strimzi.io",
        kafka={"rack": {"topologyKey": "zone"}},
        entityOperator={"topicOperator": {}},
    )
    disks = {"type": "jbod", "volumes": [{"id": 0, "type": "persistent-claim", "size": "1Gi"}]}
    pool = custom(
        *("KafkaNodePool", "kafka.strimzi.io", "b", {"labels": {"strimzi.io/cluster": "x"}}),
        replicas=2,
        roles=["broker"],
        resources=GUARANTEED,
        storage=disks,
    )
    found = new_pods(kafka, pool)
    assert list(found) == ["x-entity-operator-0", "x-b-0", "x-b-1"]
    broker = found["x-b-1"]
    assert (broker.spec.requests["cpu"], claims(broker)) == (4000, ["data-0-x-b-1"])
    assert [broker.spec.selects("n", labels) for labels in ({}, {"zone": "a"})] == [False, True]
    assert "KafkaNodePools are not in the input" in skipped(kafka)["Kafka"]


def test_kafka_without_pools():
    item = custom("Kafka", "kafka.strimzi.io", kafka={"replicas": 2}, zookeeper={"replicas": 1})
    assert list(new_pods(item)) == ["x-kafka-0", "x-kafka-1", "x-zookeeper-0"]


def test_scylla_is_pinned_only_if_its_agent_is_guaranteed_too():
    rack = {"members": 1, "resources": GUARANTEED, "storage": {"capacity": "1Gi"}}
    agent = {"agentResources": {"limits": {"cpu": "100m", "memory": "250Mi"}}}
    racks = [rack | {"name": "a"}, rack | agent | {"name": "b"}]
    found = new_pods(
        custom("ScyllaCluster", "scylla.scylladb.com", datacenter={"name": "dc", "racks": racks})
    )
    sizes = {
        name: (each.spec.requests["cpu"], bool(each.spec.demand)) for name, each in found.items()
    }
    assert sizes == {"x-dc-a-0": (4150, False), "x-dc-b-0": (4200, True)}


def elasticsearch(**nodes):
    return custom(
        "Elasticsearch",
        "elasticsearch.k8s.elastic.co",
        nodeSets=[{"name": "d", "count": 2, **nodes}],
    )


def test_elasticsearch_has_a_default_size_and_claim():
    made = new_pods(elasticsearch())["x-es-d-1"]
    assert (made.spec.requests["memory"], claims(made)) == (
        2 << 30,
        ["elasticsearch-data-x-es-d-1"],
    )
    assert made.spec.affinity.pod_anti_affinity.preferred


def test_an_elasticsearch_init_container_gets_the_main_size():
    spec = {
        "initContainers": [{"name": "sysctl"}],
        "containers": [container("elasticsearch", SIZE, SIZE)],
    }
    made = new_pods(elasticsearch(podTemplate={"spec": spec}, zoneAwareness={"zones": ["a"]}))[
        "x-es-d-0"
    ]
    assert made.spec.demand.pinned
    assert [each.when_unsatisfiable for each in made.spec.topology_spread_constraints] == [
        "DoNotSchedule"
    ]


def test_the_operators_stateful_set_adds_nothing_of_its_own():
    prefix = "elasticsearch.k8s.elastic.co/"
    labels = {f"{prefix}cluster-name": "x", f"{prefix}statefulset-name": "x-es-d"}
    owners = [{"kind": "Elasticsearch", "name": "x", "controller": True}]
    child = workload("StatefulSet", "x-es-d", {"uid": "1", "ownerReferences": owners}, replicas=2)
    child["spec"]["template"]["metadata"]["labels"] |= labels
    running = owned("x-es-d-0", "StatefulSet", "x-es-d", labels)
    assert list(new_pods(child, elasticsearch(), running)) == ["x-es-d-1"]


def test_kafka_connect_has_the_labels_that_its_anti_affinity_may_name():
    given = {"pod": {"metadata": {"labels": {"team": "a"}}}}
    (made,) = new_pods(custom("KafkaConnect", "kafka.strimzi.io", template=given)).values()
    wanted = {"team": "a", "strimzi.io/name": "x-connect", "strimzi.io/kind": "KafkaConnect"}
    assert (made.name, made.labels.items() >= wanted.items()) == ("x-connect-0", True)
