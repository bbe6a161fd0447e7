"""The groups of ranks that a capture describes, and the parallelism that each one serves."""

import re
from collections.abc import Iterable
from typing import Any, NamedTuple

import pandas as pd

from asc_notebook.algorithms import categoricals
from asc_notebook.tables.knowledge import knowledge_in
from asc_notebook.tables.schema import as_text

DEFAULT_GROUP = "default_group"
# Larger numbers come from damage, and listing the ranks below them would never end.
MOST_RANKS = 2**20
_DIMENSIONS = {
    "tensor_model_parallel_size": "tensor",
    "pipeline_model_parallel_size": "pipeline",
    "data_parallel_size": "data",
    "context_parallel_size": "context",
    "expert_model_parallel_size": "expert",
}
_DIMENSION_OF = {"tp": "tensor", "pp": "pipeline", "dp": "data", "cp": "context", "ep": "expert"}
# The names that Megatron, MindSpeed, DeviceMesh's users and the serving engines give their groups.
_SPELLINGS = {
    "dp": r"(d|fs)?dp|dp_(shard|replicate)|data(_parallel)?",
    "dp_cp": r"dp(_shard)?_cp|data_parallel_group_with_cp(_ag)?",
    "pp": r"pp(_new_stream)?|pipe(line)?(_model)?(_parallel)?",
    "tp": r"(attention_|attn_)?tp|tensor(_model)?(_parallel)?",
    "ep": r"(moe_)?ep|exp|expert(_model)?(_parallel)?",
    "cp": r"h?cp|cp(2|_ring\w*|_ulysses)|context(_parallel)?",
    "ep_dp": r"expert_data_parallel",
    "mp": r"model_parallel",
    "embd": r"embedding",
    DEFAULT_GROUP: r"default(_pg)?",
}
_DECORATION = re.compile(r"^mesh_(?=.)|:(device|cpu|\d+)$|_gloo$")
_MEGATRON = re.compile(r"[A-Z_]+_PARALLEL_GROUP\w*|dp_cp|embd")
_DIGITS_IN_NAME = re.compile(r"hcom_[A-Za-z]+_+(\d{1,3})_\d+").match


class ProcessGroup(NamedTuple):
    # As in `collectives.group`.
    id: str
    # As the job gave it, or empty.
    name: str
    parallelism: str | None
    # Global ranks, in the group's order. Empty if they were not recorded.
    members: list[int]


def hccl_id(name: str) -> str:
    """HCCL's id for a group: two 32-bit polynomial hashes of its name, side by side."""
    high = low = 0
    for letter in name:
        high, low = (high * 29 + ord(letter)) % 2**32, (low * 131 + ord(letter)) % 2**32
    return str(high << 32 | low)


def groups_of(info: dict[str, Any]) -> list[ProcessGroup]:
    """The groups that this rank is in, from torch_npu's metadata or Kineto's."""
    found = [
        _group(hccl_id(key), group.get("group_name"), group.get("global_ranks"))
        for key, group in _section(info, "parallel_group_info").items()
        if isinstance(group, dict)
    ]
    listed, world_size = _section(info, "distributedInfo").get("pg_config"), world_size_of(info)
    for group in listed if isinstance(listed, list) else []:
        if isinstance(group, dict) and "pg_name" in group:
            members = group.get("ranks")
            # Some releases of torch list no ranks for a group that has them all.
            if not members and world_size and group.get("pg_size") == world_size:
                members = list(range(world_size))
            found.append(_group(str(group["pg_name"]), group.get("pg_desc"), members))
    # A group for the context that was ever used is among those listed.
    splits_context = any(one.parallelism == "cp" and len(one.members) != 1 for one in found)
    if recorded_sizes(info).get("context", 1 + splits_context) > 1:
        return found
    return [one._replace(parallelism="dp") if one.parallelism == "dp_cp" else one for one in found]


def recorded_sizes(info: dict[str, Any]) -> dict[str, int]:
    """The size of each parallel dimension that `distributed_args` states."""
    arguments = _section(info, "distributed_args")
    return {
        name: arguments[key] for key, name in _DIMENSIONS.items() if _is_rank(arguments.get(key))
    }


def sizes_of(info: dict[str, Any]) -> dict[str, int]:
    """The size of each parallel dimension, such as `pipeline`: as stated, or that of its group."""
    found: dict[str, set[int]] = {}
    for group in groups_of(info):
        if group.parallelism in _DIMENSION_OF and group.members:
            found.setdefault(_DIMENSION_OF[group.parallelism], set()).add(len(group.members))
    # Where a dimension has groups of several sizes, they may be parts of it.
    of_groups = {name: min(sizes) for name, sizes in found.items() if len(sizes) == 1}
    job = knowledge_in(info)
    known = (job.sizes if job else {}) | of_groups | recorded_sizes(info)
    return {name: known[name] for name in _DIMENSIONS.values() if name in known}


def splits_sequences(info: dict[str, Any]) -> bool:
    """Whether Megatron's sequence parallelism is known to be on."""
    return _section(info, "distributed_args").get("sequence_parallel") is True


def world_size_of(info: dict[str, Any]) -> int | None:
    """The number of ranks that the job had, if the capture states it."""
    places = (_section(info, name) for name in ("launch", "distributed_args", "distributedInfo"))
    return next(filter(_is_rank, (place.get("world_size") for place in places)), None)


def is_megatron(info: dict[str, Any]) -> bool:
    """Whether the layout is recorded in the words of Megatron, and of MindSpeed on top of it."""
    has_arguments = _DIMENSIONS.keys() <= _section(info, "distributed_args").keys()
    return has_arguments or any(_MEGATRON.fullmatch(group.name) for group in groups_of(info))


def group_ids(calls: pd.DataFrame, groups: Iterable[ProcessGroup]) -> pd.Series:
    """Each call's group: the recorded one, or the only one whose id ends as HCCL's name says."""
    by_ending: dict[int, set[str]] = {}
    for group in groups:
        if group.id.isdecimal():
            by_ending.setdefault(int(group.id[-3:]), set()).add(group.id)

    def named_in(name: str) -> str | None:
        digits = _DIGITS_IN_NAME(name)
        ids = by_ending.get(int(digits[1]), ()) if digits else ()
        return next(iter(ids)) if len(ids) == 1 else None

    if not by_ending or calls.group.notna().all():
        return calls.group
    return calls.group.fillna(as_text(categoricals.rewrite(calls["name"], named_in)))


def _group(identity: str, name: object, members: object) -> ProcessGroup:
    name = name if isinstance(name, str) and name != "undefined" else ""
    is_sound = isinstance(members, list) and all(map(_is_rank, members))
    return ProcessGroup(identity, name, _parallelism(name), members if is_sound else [])  # type: ignore[arg-type]


def _parallelism(name: str) -> str | None:
    plain = _DECORATION.sub("", name.lower()).removesuffix("_group")
    known = (way for way, spelling in _SPELLINGS.items() if re.fullmatch(spelling, plain))
    return next(known, name or None)


def _section(info: dict[str, Any], name: str) -> dict[str, Any]:
    section = info["metadata"].get(name)
    return section if isinstance(section, dict) else {}


def _is_rank(value: object) -> bool:
    return type(value) is int and 0 <= value < MOST_RANKS
