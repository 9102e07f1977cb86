from corefit.engine.framework.queue import Queue
from tests.engine.making import pod

ROOM, VOLUME = frozenset(["room"]), frozenset(["volume"])


def queue_of(*pods):
    queue = Queue()
    for each in pods:
        queue.add(each)
    return queue


def drain(queue, then):
    tried = []
    while each := queue.pop():
        tried.append(each.key.removeprefix("default/"))
        then(each)
    return tried


def place_all(queue):
    return drain(queue, lambda each: queue.remove(each.key))


def park_all(queue, helped_by=ROOM, **more):
    return drain(queue, lambda each: queue.park(each, helped_by, **more))


def test_pods_come_by_priority_and_then_in_the_order_that_they_first_came():
    queue = queue_of(pod("c"), pod("a"), pod("urgent", priority=5), pod("c", cpu=2))
    assert place_all(queue) == ["urgent", "c", "a"]


def test_a_waiting_pod_wakes_only_for_what_could_help_it():
    queue = queue_of(pod("a"))
    park_all(queue, VOLUME)
    queue.wake(ROOM)
    assert place_all(queue) == []
    queue.wake(VOLUME)
    assert place_all(queue) == ["a"]


def test_like_pods_are_retried_only_while_they_fit():
    queue = queue_of(*map(pod, "abc"))
    assert park_all(queue) == ["a", "b", "c"]
    queue.wake(ROOM)
    assert park_all(queue) == ["a"]
    queue.wake(ROOM)
    assert place_all(queue) == ["a", "b", "c"]


def test_pods_parked_alone_are_each_retried():
    queue = queue_of(*map(pod, "ab"))
    park_all(queue, alone=True)
    queue.wake(ROOM)
    assert park_all(queue, alone=True) == ["a", "b"]


def test_a_pod_deleted_in_its_turn_passes_the_turn_on():
    queue = queue_of(*map(pod, "ab"))
    park_all(queue)
    queue.wake(ROOM)
    queue.remove("default/a")
    assert place_all(queue) == ["b"]
