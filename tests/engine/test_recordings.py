"""Answers recorded from kube-scheduler 1.34.3 by `python -m lab.scheduler_oracle --save`."""

from pathlib import Path

import pytest

from lab.scheduler_oracle import cases

RECORDINGS = sorted(Path(__file__).with_name("recordings").glob("*.jsonl.xz"))


@pytest.mark.parametrize("path", RECORDINGS, ids=lambda path: path.name)
def test_corefit_answers_as_kube_scheduler_did(path):
    found = {case["name"]: cases.differences(case) for case in cases.read(path)}
    assert found
    assert {name: lines for name, lines in found.items() if lines} == {}


def test_a_wrong_answer_is_noticed():
    case = cases.read(RECORDINGS[0])[0]
    totals = next(each for probe in case["probes"] if (each := probe["expect"].get("totals")))
    totals[min(totals)] += 1
    (line,) = cases.differences(case)
    assert f"totals.{min(totals)}" in line
