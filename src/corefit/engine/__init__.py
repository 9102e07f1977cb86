"""Which node? Events go in and decisions come out.

This module is the engine's whole boundary. The planner and the scheduler import nothing below it.
"""

from corefit.allocator.certainty import Certainty
from corefit.engine.capacity import Headroom
from corefit.engine.config.parse import (
    ExtenderConfig,
    LeaderElection,
    SchedulerConfig,
    TlsConfig,
    parse_config,
)
from corefit.engine.config.profile import Profile
from corefit.engine.core import Engine
from corefit.engine.explanation import Explanation, Miss
from corefit.engine.framework.decisions import (
    Bind,
    Candidate,
    Decision,
    NodeVerdicts,
    Preempt,
    Reason,
    Wait,
)
from corefit.engine.framework.queue import Queue
from corefit.engine.framework.ranking import CacheStats
from corefit.engine.framework.rule import shape_key
from corefit.engine.preemption.harm import harm
from corefit.engine.preemption.search import Unfinished
from corefit.engine.rules import KINDS_READ
from corefit.engine.rules.claims.extended import extended_claim_key
from corefit.engine.rules.claims.holdings import ClaimReservation
from corefit.engine.rules.volumes.claims import VolumeReservation
from corefit.engine.state.node_info import NodeInfo
from corefit.engine.state.reservations import Reservation
from corefit.engine.state.store import Topic
from corefit.engine.topology.fit import is_ideal
from corefit.engine.topology.ledgers import LiveAgent, Reporting
from corefit.engine.topology.replay import start_order
from corefit.engine.vacancy import Vacancies

__all__ = [
    "KINDS_READ",
    "Bind",
    "CacheStats",
    "Candidate",
    "Certainty",
    "ClaimReservation",
    "Decision",
    "Engine",
    "Explanation",
    "ExtenderConfig",
    "Headroom",
    "LeaderElection",
    "LiveAgent",
    "Miss",
    "NodeInfo",
    "NodeVerdicts",
    "Preempt",
    "Profile",
    "Queue",
    "Reason",
    "Reporting",
    "Reservation",
    "SchedulerConfig",
    "TlsConfig",
    "Topic",
    "Unfinished",
    "Vacancies",
    "VolumeReservation",
    "Wait",
    "extended_claim_key",
    "harm",
    "is_ideal",
    "parse_config",
    "shape_key",
    "start_order",
]
