from corefit.engine.state.selector_index import SelectorIndex
from corefit.objects.selectors import Requirement, equal_to
from tests.engine.making import pod


def test_a_label_that_every_release_has_does_not_bring_them_all_near():
    index = SelectorIndex()
    for release in map(str, range(100)):
        index.add(release, ["default"], equal_to({"component": "server", "instance": release}))
    assert index.near(pod("p", labels={"component": "server", "instance": "7"})) == ["0", "7"]


def test_like_selectors_are_kept_apart_by_namespace():
    index = SelectorIndex()
    for namespace in ("a", "b", None):
        index.add(namespace, namespace and [namespace], equal_to({"app": "shop"}))
    index.add("any label", ["b"], (Requirement("app", "Exists"),))
    assert set(index.near(pod("b/p", labels={"app": "shop"}))) == {"b", None, "any label"}
    index.remove("b")
    assert set(index.near(pod("b/p", labels={"app": "shop"}))) == {None, "any label"}
