"""A kubelet's configuration and checkpoints, as a user copied them from a node."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from msgspec.structs import replace

from corefit.allocator import checkpoints
from corefit.allocator.config import assumed_settings, for_version, settings_from
from corefit.allocator.ledger import Ledger
from corefit.allocator.policies import policy_for
from corefit.allocator.settings import BY_CACHE, PolicyName, Settings
from corefit.documents import folders
from corefit.errors import InputError, within
from corefit.hardware.machine import Machine
from corefit.objects.pod import Pod


def read_settings(path: str | Path | None, machine: Machine, policy: PolicyName) -> Settings:
    """From a file, or a folder with its drop-ins, checked against the machine."""
    if path is None:
        settings = assumed_settings(machine, policy)
    else:
        texts = folders.read_as_json(_config_files(Path(path)) if Path(path).is_dir() else [path])
        with within(path):
            settings = settings_from(texts, policy)
            policy_for(machine, settings)
    doubts = *settings.assumptions, *machine.assumptions, *_doubtful_ids(machine, settings)
    return replace(settings, assumptions=doubts)


def _doubtful_ids(machine: Machine, settings: Settings) -> Iterator[str]:
    """The kubelet breaks ties by id: always of sockets, and of caches if it aligns by them."""
    if (settings.policy, settings.cpu_policy) != ("kubelet", "static"):
        return
    for kind in machine.guessed_ids:
        if kind == "sockets" or BY_CACHE in settings.cpu_options:
            yield (
                f"the machine's source gives no ids for its {'L3 caches' if kind == 'l3' else kind}"
                ": assuming that they are numbered in the order of their CPUs"
            )


def read_ledger(
    machine: Machine,
    config: str | None,
    policy: PolicyName,
    state: str | None,
    pods: Iterable[Pod] = (),
) -> Ledger:
    """One node, from `--kubelet-config` and `--state`. `pods` give names to the state's UIDs."""
    settings = read_settings(config, machine, policy)
    with within(config):
        settings = for_version(settings, "")
    if state is None:
        return Ledger.empty(policy_for(machine, settings))
    with within(state):
        if not Path(state).is_dir():
            raise InputError(f"is not a folder; give the one that holds {checkpoints.CPU_FILE}")
        files = folders.read_present(Path(state), checkpoints.CPU_FILE, checkpoints.MEMORY_FILE)
        if config is None:
            settings = checkpoints.fitted(settings, files)
        return checkpoints.restore(policy_for(machine, settings), files, pods)


def _config_files(folder: Path) -> list[Path]:
    """The main file, if there is one, then the drop-ins in the order in which the kubelet walks."""
    main = sorted(file for file in folder.iterdir() if file.suffix in (".yaml", ".yml", ".json"))
    # Beside the main file there may be pods' volumes, which are not to be searched.
    patterns = ("*.conf", "*.d/**/*.conf") if main else ("**/*.conf",)
    files = main + sorted(file for pattern in patterns for file in folder.glob(pattern))
    if not files:
        raise InputError(f"{folder}: holds no .yaml or .json file, and no .conf drop-in")
    return files
