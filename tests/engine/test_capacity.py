"""Where replicas are counted by arithmetic, placing them one by one gives the same number."""

import pytest

from corefit.engine import Bind
from tests.engine.churn import Churn


@pytest.mark.parametrize("seed", range(40))
def test_as_many_replicas_can_be_placed_as_were_counted(seed):
    churn = Churn(seed)
    engine = churn.cached
    for _ in range(25):
        churn.step()
    for sort in churn.sorts:
        if (room := engine.headroom(sort)).coupled or room.copies > 60:
            continue
        with engine.transaction():
            placed = 0
            while isinstance(
                bind := engine.schedule(sort.replace(key=f"{sort.key}-{placed}")), Bind
            ):
                engine.commit(bind)
                placed += 1
        assert placed == room.copies <= engine.most_copies(sort)
