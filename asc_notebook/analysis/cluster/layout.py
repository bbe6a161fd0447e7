"""Which ranks a job has, which belong together, and which pipeline stage each one is."""

from collections import Counter

import numpy as np
import pandas as pd

from asc_notebook.analysis.structure.parallelism import is_point_to_point
from asc_notebook.analysis.structure.process_groups import (
    MOST_RANKS,
    ProcessGroup,
    group_ids,
    groups_of,
    recorded_sizes,
    sizes_of,
    world_size_of,
)
from asc_notebook.tables.cluster import LINKS, RankData
from asc_notebook.tables.schema import TEXT


def by_rank(tables: dict[int, pd.DataFrame]) -> pd.DataFrame:
    """Stack the ranks' tables, with a column for the rank."""
    tables = {rank: table for rank, table in tables.items() if len(table)} or tables
    return pd.concat(tables, names=["rank", None]).reset_index("rank").reset_index(drop=True)


def _own_groups(number: int, rank: RankData) -> list[ProcessGroup]:
    """The groups that the rank says it is in."""
    return [one for one in groups_of(rank.info) if number in one.members or not one.members]


def _hides_its_calls(rank: RankData) -> bool:
    """Whether the step table shows that the rank communicates, while no call was recorded."""
    return rank.collectives.empty and bool((rank.steps.exposed_communication_ns > 0).any())


def _stages_in_turn(ranks: dict[int, RankData]) -> dict[int, int]:
    """Number stages by their first forward pass of a step. It is empty unless several are seen.

    The first stage receives nothing before that pass, and a later one cannot begin it before the
    stage ahead has ended its own. Times count from the rank's own step, so clocks may differ.
    """
    firsts = []
    for number, rank in ranks.items():
        first = rank.passes[rank.passes.phase == "forward"].drop_duplicates("step")
        first = first.merge(rank.steps[["step", "start_ns"]], on="step", suffixes=("", "_of_step"))
        if first.empty:
            return {}
        calls = rank.collectives[is_point_to_point(rank.collectives["name"])]
        called_ns = first.step.map(calls.groupby("step").start_ns.min()).astype("float64")
        receives = (called_ns < first.start_ns.astype("float64")).mean() > 0.5
        delay_ns = (first.start_ns - first.start_ns_of_step).astype("float64").median()
        firsts.append((receives, delay_ns, first.compute_ns.median(), number))
    stages, stage, next_ns = {}, 0, -np.inf
    for receives, delay_ns, compute_ns, number in sorted(firsts):
        if receives and delay_ns >= next_ns:
            stage, next_ns = stage + 1, delay_ns + compute_ns
        stages[number] = stage
    # If even the earliest rank receives first, the sends may as well be of another kind.
    return stages if min(stages.values(), default=1) == 0 < stage else {}


class RankLayout:
    """`sizes` has the parallel dimensions, and `stages` the pipeline stage of each known rank."""

    def __init__(self, ranks: dict[int, RankData]) -> None:
        self._ranks = ranks
        self.sizes: dict[str, int] = {}
        for rank in ranks.values():
            self.sizes |= sizes_of(rank.info)
        self._groups = {number: _own_groups(number, rank) for number, rank in ranks.items()}
        # Each group once. Those that torch splits off in one call may share their id.
        self._distinct = {
            (group.id, min(group.members, default=-1)): group
            for groups in self._groups.values()
            for group in groups
        }
        self._uses = Counter(identity for identity, first in self._distinct if first >= 0)
        self._members = {
            self._unique_id(group): group.members
            for group in self._distinct.values()
            if group.members
        }
        self.links = self._global_links()
        named = [max(members) for members in self._members.values()]
        named += [*ranks, *self.links.peer.dropna()]
        named += [(world_size_of(rank.info) or 0) - 1 for rank in ranks.values()]
        self.world_size = int(max(filter(lambda rank: rank < MOST_RANKS, named))) + 1
        self.stages_inferred = False
        # The ranks whose stage is neither recorded nor told by their calls.
        self.unplaced: list[int] = []
        self.stages = self._recorded_stages() or self._inferred_stages()

    def group_size(self, group: str) -> int | None:
        return len(self._members.get(group, [])) or self._linked_sizes.get(group)

    def with_groups(self, calls: pd.DataFrame) -> pd.DataFrame:
        """Complete `group` and `parallelism` in all ranks' calls, from what any rank recorded."""
        ids, joined = calls.group.to_numpy(object, copy=True), self._groups_by_member()
        is_shared = max(self._uses.values(), default=1) > 1
        unsure = (
            calls if is_shared else calls[calls["rank"].isin(calls["rank"][calls.group.isna()])]
        )
        for number, rows in unsure.groupby("rank") if joined else ():
            groups = joined.get(number, [])
            own = group_ids(rows, groups).replace({one.id: self._unique_id(one) for one in groups})
            ids[calls.index.get_indexer(rows.index)] = own.to_numpy(object)
        group = pd.Series(ids, calls.index).astype(TEXT)
        serving = {self._unique_id(one): one.parallelism for one in self._distinct.values()}
        ways = calls.parallelism.fillna(group.map(serving).astype(TEXT))
        if self.stages_inferred:
            ways = ways.mask(ways.isna() & is_point_to_point(calls["name"]), "pp")
        return calls.assign(group=group, parallelism=ways)

    def _unique_id(self, group: ProcessGroup) -> str:
        is_shared = group.members and self._uses[group.id] > 1
        return f"{group.id}/{min(group.members)}" if is_shared else group.id

    def _groups_by_member(self) -> dict[int, list[ProcessGroup]]:
        joined: dict[int, list[ProcessGroup]] = {}
        for group in self._distinct.values():
            for member in group.members:
                joined.setdefault(member, []).append(group)
        return joined

    def _recorded_stages(self) -> dict[int, int] | None:
        # A rank that lost its own metadata is still listed in that of the others.
        pipelines = [one.members for one in self._distinct.values() if one.parallelism == "pp"]
        stages = {
            rank: at for members in sorted(pipelines, key=len) for at, rank in enumerate(members)
        }
        depths = (recorded_sizes(rank.info).get("pipeline") for rank in self._ranks.values())
        if depth := next(filter(None, depths), None):
            # Megatron numbers its ranks with the pipeline as the slowest dimension.
            stages = {n: n * depth // self.world_size for n in self._ranks} | stages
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
        if stages := _stages_in_turn({number: sound[number] for number in calls}):
            self.stages_inferred = True
            return stages
        stage_of: dict[frozenset[tuple[str, int]], int] = {}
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
