"""Record random cases from the kube-scheduler on PATH, and compare corefit with them."""

import random
import sys
from itertools import cycle
from pathlib import Path

import click

from lab.scheduler_oracle import cases
from lab.scheduler_oracle.generate import THEMES, draft
from lab.scheduler_oracle.profiles import profile
from lab.scheduler_oracle.record import record


@click.command(help=__doc__)
@click.option("--seed", type=int, help="Default: a new one.")
@click.option("--count", default=20, show_default=True, help="Cases, of 24 pods each.")
@click.option("--theme", "themes", multiple=True, type=click.Choice(THEMES), help="Default: all.")
@click.option("--configured", is_flag=True, help="Give each case a random profile.")
@click.option("--save", type=Path, help="Keep the recordings in this .jsonl.xz file.")
def main(seed, count, themes, configured, save):
    seed = random.randrange(10**6) if seed is None else seed
    print(f"seed {seed}", flush=True)
    drafts = [
        draft(theme, seed, index, 24) | ({"profile": profile((seed, index))} if configured else {})
        for index, theme in zip(range(count), cycle(themes or THEMES))
    ]
    recorded, faults = [], 0
    for case in record(drafts):
        recorded.append(case)
        if save:
            cases.write(save, recorded)
        differences = cases.differences(case)
        faults += len(differences)
        for line in differences or ["agrees"]:
            print(f"{case['name']}: {line}", flush=True)
    probes = sum(len(case["probes"]) for case in recorded)
    print(f"{probes - faults} of {probes} answers in {count} cases equal kube-scheduler's")
    sys.exit(bool(faults))


main()
