"""Whether a running pod was made from its workload's present template.

The surest way is to compare with the template that it was made from. Failing that there is only
the pod, to which admission has added much, so only what the template states can be compared.
"""

from corefit.controllers.replicas import OperatorWorkload
from corefit.objects.pod import Pod
from corefit.objects.spec import PodSpec
from corefit.objects.workloads import Workload


def differ(workload: Workload, origin: Workload) -> bool:
    """Whether two versions of a workload have different templates."""
    # A stored template without a digest may be from a snapshot, which keeps no commands.
    comparable = origin.settings_digest or not origin.stored
    if comparable and origin.settings_digest != workload.settings_digest:
        return True
    return _traits(workload.template) != _traits(origin.template)


def _traits(template: Pod) -> tuple[object, ...]:
    """All that we read of a template, without the differences that storing it makes."""
    spec = template.spec
    labels = {key: value for key, value in template.labels.items() if key != "pod-template-hash"}
    return (
        *(labels, template.annotations, spec.sizes, spec.pod_level, _images(spec), spec.host_ports),
        *(spec.node_selector, spec.affinity, spec.tolerations, spec.topology_spread_constraints),
        *(spec.priority_class_name, spec.runtime_class_name, spec.scheduler_name),
        *(spec.volumes, spec.resource_claims, spec.scheduling_gates),
    )


def _images(spec: PodSpec) -> dict[str, str]:
    return {each.name: each.image for each in (*spec.init_containers, *spec.containers)}


def outgrew(workload: Workload, pod: Pod) -> bool:
    """Whether the template states something that the pod does not have."""
    wanted, actual = workload.template.spec, pod.spec
    sizes = {each.name: each for each in actual.sizes}
    inferred = isinstance(workload, OperatorWorkload)
    if inferred and workload.stored:  # the operator has seen this version, so its pods are right
        return False
    # Of an operator's containers only the first is sure to have the size that the user stated.
    main = [each for each in wanted.sizes if each.role == "app"][:1]
    for size in main if inferred else wanted.sizes:
        if not (found := sizes.get(size.name)):
            if not inferred:
                return True
        elif not (
            size.requests.items() <= found.requests.items()
            and size.limits.items() <= found.limits.items()
        ):
            return True
    # A webhook may have rewritten a stored workload's images, or the constraints of its pods.
    if workload.stored:
        return False
    images = _images(actual)
    return not (
        (
            inferred
            or all(images[name] in (image, "") for name, image in _images(wanted).items() if image)
        )
        and wanted.pod_level.items() <= actual.pod_level.items()
        and wanted.node_selector.items() <= actual.node_selector.items()
        and set(wanted.tolerations) <= set(actual.tolerations)
        and set(wanted.host_ports) <= set(actual.host_ports)
        and wanted.priority_class_name in ("", actual.priority_class_name)
        and wanted.runtime_class_name in ("", actual.runtime_class_name)
        and wanted.require in (None, actual.require)
        and (inferred or _constraints(wanted, workload) <= _constraints(actual, workload))
    )


def _constraints(spec: PodSpec, workload: Workload) -> set[object]:
    """Admission adds to the selectors of a pod's terms, so those are left out."""
    affinity = spec.affinity
    found: set[object] = {
        *(
            (each.topology_key, each.max_skew, each.when_unsatisfiable)
            for each in spec.topology_spread_constraints
        ),
        *(("near", each.topology_key) for each in affinity.pod_affinity.required),
        *(("apart", each.topology_key) for each in affinity.pod_anti_affinity.required),
        *(("wish", each.topology_key) for each in affinity.pod_terms),
        *affinity.node_affinity.preferred,
    }
    # A DaemonSet replaces the required node affinity of its pods.
    if workload.type != "DaemonSet" and affinity.node_affinity.required:
        found.add(affinity.node_affinity.required)
    return found
