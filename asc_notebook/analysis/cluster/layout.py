"""Which ranks a job has, which belong together, and which pipeline stage each one is."""

from collections import Counter
from typing import Any

import pandas as pd

from asc_notebook.analysis.profile.workload import is_point_to_point
from asc_notebook.tables.cluster import LINKS, RankData

_DIMENSIONS = {
    "tensor_model_parallel_size": "tensor",
    "pipeline_model_parallel_size": "pipeline",
    "data_parallel_size": "data",
    "context_parallel_size": "context",
    "expert_model_parallel_size": "expert",
}
# Larger numbers come from damage, and listing the ranks below them would never end.
_MOST_RANKS = 2**20


def group_id(name: str) -> str:
    """HCCL's id for a group: two 32-bit polynomial hashes of its name, side by side."""
    high = low = 0
    for letter in name:
        high, low = (high * 29 + ord(letter)) % 2**32, (low * 131 + ord(letter)) % 2**32
    return str(high << 32 | low)


def by_rank(tables: dict[int, pd.DataFrame]) -> pd.DataFrame:
    """Stack the ranks' tables, with a column for the rank."""
    tables = {rank: table for rank, table in tables.items() if len(table)} or tables
    return pd.concat(tables, names=["rank", None]).reset_index("rank").reset_index(drop=True)


def _section(rank: RankData, name: str) -> dict[str, Any]:
    section = rank.info["metadata"].get(name)
    return section if isinstance(section, dict) else {}


def _is_rank(value: object) -> bool:
    return type(value) is int and 0 <= value < _MOST_RANKS


def _groups(number: int, rank: RankData) -> list[tuple[str, object, list[int]]]:
    """The id, role and members of each group that the rank says it is in."""
    groups = []
    for name, group in _section(rank, "parallel_group_info").items():
        members = group.get("global_ranks") if isinstance(group, dict) else None
        if isinstance(members, list) and number in members and all(map(_is_rank, members)):
            groups.append((group_id(name), group.get("group_name"), members))
    return groups


def _hides_its_calls(rank: RankData) -> bool:
    """Whether the step table shows that the rank communicates, while no call was recorded."""
    return rank.collectives.empty and bool((rank.steps.exposed_communication_ns > 0).any())


class RankLayout:
    """`sizes` has the parallel dimensions, and `stages` the pipeline stage of each known rank."""

    def __init__(self, ranks: dict[int, RankData]) -> None:
        self._ranks = ranks
        arguments = {
            key: value
            for rank in ranks.values()
            for key, value in _section(rank, "distributed_args").items()
            if _is_rank(value)
        }
        self.sizes = {name: arguments[key] for key, name in _DIMENSIONS.items() if key in arguments}
        self._groups = {number: _groups(number, rank) for number, rank in ranks.items()}
        self._members = {
            group: members for groups in self._groups.values() for group, _, members in groups
        }
        self.links = self._global_links()
        named = [max(members) for members in self._members.values()]
        named += [*ranks, *self.links.peer.dropna(), arguments.get("world_size", 0) - 1]
        self.world_size = int(max(filter(lambda rank: rank < _MOST_RANKS, named))) + 1
        self.stages_inferred = False
        # The ranks whose stage is neither recorded nor told by their calls.
        self.unplaced: list[int] = []
        self.stages = self._recorded_stages() or self._inferred_stages()

    def group_size(self, group: str) -> int | None:
        return len(self._members.get(group, [])) or self._linked_sizes.get(group)

    def _recorded_stages(self) -> dict[int, int] | None:
        stages, depth = {}, self.sizes.get("pipeline")
        for number, groups in self._groups.items():
            pipeline = next((members for _, role, members in groups if role == "pp"), None)
            if pipeline:
                stages[number] = pipeline.index(number)
            elif depth:
                # Megatron numbers its ranks with the pipeline as the slowest dimension.
                stages[number] = number * depth // self.world_size
        if stages and len(stages) < len(self._ranks):
            # A rank that lost its own metadata is still listed in that of the others.
            pipelines = [m for groups in self._groups.values() for _, r, m in groups if r == "pp"]
            stages |= {rank: at for members in pipelines for at, rank in enumerate(members)}
        return stages if stages.keys() >= self._ranks.keys() else None

    def _inferred_stages(self) -> dict[int, int]:
        """In a pipeline, ranks of one stage make the same calls, and those of another do not."""
        sound = {number: rank for number, rank in self._ranks.items() if not rank.is_doubted}
        calls = {number: rank.collectives["name"] for number, rank in sorted(sound.items())}
        is_pipeline = any(is_point_to_point(names).any() for names in calls.values())
        if is_pipeline or all(names.empty for names in calls.values()):
            self.unplaced = [number for number in calls if _hides_its_calls(sound[number])]
            calls = {n: names for n, names in calls.items() if n not in self.unplaced}
        if not is_pipeline:
            return dict.fromkeys(calls, 0)
        stage_of: dict[frozenset[tuple[str, int]], int] = {}
        stages = {}
        for number, names in calls.items():
            kinds = Counter(names.str.replace(r"_+\d[\d_]*$", "", regex=True))
            stages[number] = stage_of.setdefault(frozenset(kinds.items()), len(stage_of))
        self.stages_inferred = len(stage_of) > 1
        return stages

    def _global_links(self) -> pd.DataFrame:
        """Sum the links between global ranks. A capture numbers their ends within a group."""
        links = by_rank({number: rank.links for number, rank in self._ranks.items()})
        # Where a group's members were not recorded, the ends of its links tell its size.
        self._linked_sizes: dict[str, int] = {}
        if links.empty:
            return LINKS.empty()
        ends = links[["source", "target"]].max(axis=1)
        self._linked_sizes = (ends.groupby(links.group).max() + 1).to_dict()
        seen = links[["group", "source", "rank"]].drop_duplicates()
        known = {(group, source): rank for group, source, rank in seen.itertuples(index=False)}
        # A group numbers ranks as the job does if each recording rank has its own number in it.
        is_global = (seen.source == seen["rank"]).groupby(seen.group).all().to_dict()

        def peer(group: str, rank: int, source: int, target: int) -> int | None:
            members = self._members.get(group, [])
            if max(source, target) < len(members) and members[source] == rank:
                return members[target]
            return known.get((group, target), target if is_global[group] else None)

        rows = links[["group", "rank", "source", "target"]].itertuples(index=False)
        links["peer"] = pd.array([peer(*row) for row in rows], dtype="Int64")
        links = links.groupby(["rank", "peer", "transport"], dropna=False, as_index=False)
        links = links[["transit_bytes", "transfer_ns"]].sum()
        rate = links.transit_bytes / links.transfer_ns.where(links.transfer_ns > 0)
        return LINKS.conform(links.assign(gb_per_s=rate))
