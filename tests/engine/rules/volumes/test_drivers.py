from tests.engine.storage import DRIVER, Site, csi_driver, csi_node, disk, pod

USER = pod("user", "x")


def test_a_driver_that_asks_for_it_keeps_its_pods_waiting_until_it_is_installed():
    site = Site(*disk("x"), csi_node("a", 5, "another"), csi_driver())
    assert site.feasible(USER) == "a b"
    site.put(csi_driver(required=True))
    assert site.why_not(USER) == f"2 {DRIVER} CSI driver is not installed on the node"
    assert site.feasible(pod("plain")) == "a b"
    assert site.wakes(USER, put=[csi_node("b", None)])
    assert site.feasible(USER) == "b"
