"""Record random claims from the kube-scheduler on PATH, and compare corefit with them."""

import random
import sys
from pathlib import Path

import click

from lab.claims_oracle.cases import differences
from lab.claims_oracle.generate import draft
from lab.claims_oracle.record import record
from lab.scheduler_oracle.cases import write


@click.command(help=__doc__)
@click.option("--seed", type=int, help="Default: a new one.")
@click.option("--count", default=8, show_default=True, help="Cases, of 20 pods each.")
@click.option("--later", is_flag=True, help="Turn on, and use, the features of 1.36.")
@click.option("--save", type=Path, help="Keep the recordings in this .jsonl.xz file.")
def main(seed, count, later, save):
    seed = random.randrange(10**6) if seed is None else seed
    print(f"seed {seed}", flush=True)
    recorded, faults = [], 0
    for case in record([draft(seed, index, later) for index in range(count)], later):
        recorded.append(case)
        if save:
            write(save, recorded)
        faults += len(lines := differences(case))
        for line in lines or ["agrees"]:
            print(f"{case['name']}: {line}", flush=True)
    probes = sum(len(case["probes"]) for case in recorded)
    print(f"{probes - faults} of {probes} answers in {count} cases equal kube-scheduler's")
    sys.exit(bool(faults))


main()
