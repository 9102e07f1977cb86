from pathlib import Path
from urllib.error import HTTPError

import pytest
import yaml

from corefit.nrt.read import ledger_of
from corefit.nrt.write import document
from tests.nrt import samples
from tests.nrt.samples import encoded
from tests.nrt.test_write import BOUND, with_memory

pytestmark = pytest.mark.cluster

CRD = Path(__file__).parents[2] / "deploy/chart/crds/noderesourcetopologies.yaml"


@pytest.fixture
def create(cluster):
    """Strictly, so that a field which the schema lacks is refused rather than dropped."""
    cluster.apply(yaml.safe_load(CRD.read_text()))

    def create(item):
        path = f"/apis/{item['apiVersion']}/noderesourcetopologies?fieldValidation=Strict"
        cluster.request("POST", path, item)
        return cluster.get(item["kind"], item["metadata"]["name"])

    return create


@pytest.mark.parametrize("dialect", ["corefit", "topology-aware"])
def test_our_object_is_stored_unchanged(create, dialect):
    pods = [samples.pod("db", 2)]
    ledger = samples.ledger(*pods, machine=with_memory(samples.MACHINE), **BOUND)
    written = document("worker", ledger, pods, dialect)
    stored = create(written)
    assert stored | {"metadata": written["metadata"]} == written
    assert ledger_of(encoded(stored), pods) == ledger


@pytest.mark.parametrize("sample", [samples.nfd, samples.nri_plugins, samples.koordinator])
def test_other_producers_can_use_the_same_crd(create, sample):
    assert ledger_of(encoded(create(sample()))) == ledger_of(encoded(sample()))


def test_the_schema_refuses_a_bad_quantity(create):
    with pytest.raises(HTTPError) as refused:
        create(samples.exporter({"cpu": (8, 8, "many")}))
    assert refused.value.code == 422
