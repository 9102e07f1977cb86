"""From a NodeResourceTopology, whoever wrote it, to a ledger or a machine."""

from collections.abc import Collection
from dataclasses import replace

from corefit import documents
from corefit.allocator.ledger import Ledger
from corefit.errors import InputError
from corefit.hardware.machine import Machine
from corefit.nrt import koordinator, schema, stored, zones
from corefit.nrt.survey import Survey
from corefit.objects.pod import Pod


def ledger_of(
    document: bytes,
    pods: Collection[Pod] | None = (),
    kubelet_version: str = "",
    *,
    complete: bool = True,
) -> Ledger | None:
    """The node's ledger, or None if the object says nothing that we can use.

    `pods` are those now bound to the node, and each that the report includes has a key in `held`.
    What the report gives to any other pod is freed, unless `pods` is None or not `complete`.
    """
    given, complete = _attributes(document), complete and pods is not None
    if given.get(stored.VERSION) == stored.CURRENT:
        return stored.ledger(given, pods or (), complete, kubelet_version)
    survey = _survey(document)
    return survey.ledger(pods or (), complete) if survey else None


def machine_of(document: bytes) -> Machine:
    given = _attributes(document)
    if given.get(stored.VERSION) == stored.CURRENT:
        return stored.machine(given)
    survey = _survey(document)
    if not (survey and survey.named):
        raise InputError(
            "this NodeResourceTopology does not name all of the node's CPUs, so it is not a "
            "machine; `plan` and `explain` can use its counts"
        )
    return replace(survey.machine, assumptions=survey.settings.assumptions)


def is_ours(document: bytes) -> bool:
    """Whether corefit wrote it, in whichever version."""
    return stored.VERSION in _attributes(document)


def _attributes(document: bytes) -> dict[str, str]:
    return schema.by_name(documents.decode(document, schema.Head).attributes)


def _survey(document: bytes) -> Survey | None:
    whole = documents.decode(document, schema.Whole)
    reader = koordinator if koordinator.CPUS in whole.metadata.annotations else zones
    survey: Survey | None = reader.survey(whole)
    return survey
