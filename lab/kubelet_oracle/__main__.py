"""Record cases from the kubelet on PATH, and compare corefit with them."""

import json
import random
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import click

from corefit.allocator.kubelet import versions
from lab.kubelet_oracle import cases, generate, machine, sandbox
from lab.kubelet_oracle.kubelet import RecordingError, version_on_path


@click.command(help=__doc__)
@click.argument("questions", nargs=-1, type=click.File())
@click.option("--seed", type=int, help="Of the random cases, used when no file is given.")
@click.option("--count", default=50, show_default=True)
@click.option("--profile", type=click.Choice(generate.PROFILES), default="mixed", show_default=True)
@click.option("--save", type=Path, help="Keep the recordings in this .jsonl.xz file.")
@click.option("--jobs", default=2, show_default=True, help="Kubelets to run at once.")
def main(
    questions, seed: int | None, count: int, profile: str, save: Path | None, jobs: int
) -> None:
    if not (kubelet := shutil.which("kubelet")):
        sys.exit("no kubelet on PATH")
    version = version_on_path()
    if questions:
        asked = [json.loads(line) for file in questions for line in file]
    else:
        seed = random.randrange(10**6) if seed is None else seed
        print(f"kubelet {version}, {profile}, seed {seed}")
        machines = list(machine.catalogue().values())
        asked = list(generate.PROFILES[profile](seed, count, machines, versions.release(version)))
    asked = [case | {"kubeletVersion": version} for case in asked]
    recorded, agreed = [], []
    with ThreadPoolExecutor(jobs) as pool:
        for job in [pool.submit(sandbox.record, case, Path(kubelet).resolve()) for case in asked]:
            try:
                recorded.append(case := job.result())
            except RecordingError as error:
                print(f"not recorded: {error}", flush=True)
                continue
            if found := cases.difference(cases.Case(case["name"], case)):
                print(f"differs: {case['name']}: {found}", flush=True)
            else:
                agreed.append(sum("add" in step for step in case.get("steps", ())))
    if save:
        cases.write(save, recorded)
    print(
        f"{len(agreed)} of {len(asked)} cases agree, with {sum(agreed)} admissions; "
        f"{len(recorded) - len(agreed)} differ, and {len(asked) - len(recorded)} were not recorded"
    )
    sys.exit(len(agreed) < len(asked))


main()
