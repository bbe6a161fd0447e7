"""Finds the structure of a profile, and fills its columns.

It works on the assembled tables, so it serves saved profiles as it does captures.
"""

import warnings
from dataclasses import replace

import numpy as np

from asc_notebook.algorithms.forest import Integers, follow
from asc_notebook.analysis.structure import steps
from asc_notebook.analysis.structure.attention_layers import AttentionLayers
from asc_notebook.analysis.structure.categories import Role
from asc_notebook.analysis.structure.columns import with_columns
from asc_notebook.analysis.structure.cutting import without_waits
from asc_notebook.analysis.structure.framework import framework_ranges
from asc_notebook.analysis.structure.idioms import recognise_idioms
from asc_notebook.analysis.structure.kinds import with_kinds
from asc_notebook.analysis.structure.module_layers import layers_of_modules
from asc_notebook.analysis.structure.parallelism import with_parallelism
from asc_notebook.analysis.structure.passes import forward_passes
from asc_notebook.analysis.structure.phases import inferred_phases
from asc_notebook.analysis.structure.places import correct_by_place, find_embeddings
from asc_notebook.analysis.structure.sequence import BACKWARD, CallSequence, Mask
from asc_notebook.common.messages import clipped, prose, tr
from asc_notebook.common.units import counted
from asc_notebook.tables.problems import Problems
from asc_notebook.tables.profile_data import FORWARD_LINKS, ProfileData
from asc_notebook.tables.structure import StepsFrom, has_inferred_steps


def with_structure(
    data: ProfileData, step_at: str | bool | None = None, *, keeps_steps: bool = False
) -> ProfileData:
    """Fill the columns of the structure, and cut steps as `load` describes for `step_at`.

    With `keeps_steps`, none are inferred.
    """
    data = with_parallelism(data)
    if _is_known(data) and step_at is None:
        return data
    problems = Problems()
    problems.extend_from(data.problems)
    try:
        data = _found(data, step_at, keeps_steps, problems)
    except Exception as error:
        # A sequence that trips a guess must not cost the capture, unless the user asked for a cut.
        if step_at is not None:
            raise
        message = tr(
            "A fault in asc_notebook left this profile without categories, layers and kinds of "
            "step ({type}: {error})."
        ).format(type=type(error).__name__, error=clipped(str(error)))
        warnings.warn(message, RuntimeWarning, stacklevel=1)
        problems.warning(message)
    return replace(data, problems=problems.table(), forward_links=FORWARD_LINKS.empty())


def _found(
    data: ProfileData, step_at: str | bool | None, keeps_steps: bool, problems: Problems
) -> ProfileData:
    is_known, calls = _is_known(data), CallSequence(data)
    calls.data = data = steps.with_source(data, steps.recorded_source(calls))
    op_layer = _place_calls(calls, problems)
    passes, ranges = forward_passes(calls), framework_ranges(calls)
    source, has_kinds = data.info["steps_from"], data.steps.kind.notna().any()
    if step_at is not None:
        data, has_kinds = steps.with_asked_steps(calls, step_at, problems), False
    elif source in StepsFrom.WHOLE and not keeps_steps:
        data = steps.with_inferred_steps(calls, passes, ranges, problems)
    elif source == StepsFrom.MARKERS and not keeps_steps:
        steps.note_passes_in_one_step(calls, passes, data, problems)
    if not has_kinds:
        data = replace(data, steps=with_kinds(data, calls, passes, ranges, problems))
    if data.info["steps_from"] != source and has_inferred_steps(data.info):
        data = without_waits(data, problems)
    return data if is_known else with_columns(data, calls, op_layer)


def _is_known(data: ProfileData) -> bool:
    """Whether the profile was saved with its structure, which release 0.1.0 did not do."""
    return bool(data.kernels.category.notna().any() or data.ops.category.notna().any())


def _place_calls(calls: CallSequence, problems: Problems) -> Integers:
    """Give each call its layer, phase and final category. Return the modules' layers of `ops`."""
    ops = calls.ops
    recognise_idioms(calls)
    op_layer = follow(layers_of_modules(ops.modules, calls.data.module_parents), ops.module)
    calls.layer = follow(op_layer, calls.op)
    # A graph or a compiled decode has no modules, even where an eager prefill has.
    is_open = calls.table.step.notna().to_numpy()[calls.row] | (calls.layer < 0).all()
    inferred, said = None, []
    if ((calls.role == Role.MIXER) & (calls.layer < 0) & is_open).any():
        inferred = AttentionLayers(calls)
        is_new = is_open & _are_new(inferred.layer, calls.layer)
        calls.layer = np.where(is_new, inferred.layer, calls.layer)
        if is_new.any():
            message = tr("The order of the work suggests {layers}, one for each attention.")
            count = int(inferred.layer[is_new].max()) + 1
            said.append(message.format(layers=counted(count, "layer", "layers")))
    find_embeddings(calls)
    lacks_phase = np.append(ops.is_step, True)[calls.op]
    if lacks_phase.any():
        calls.phase = np.where(lacks_phase, inferred_phases(calls, inferred), calls.phase)
        if lacks_phase.all() and (calls.phase == BACKWARD).any():
            said.append(tr("Phases are inferred from the kernels' names and order."))
    if said:
        problems.info(prose(*said))
    correct_by_place(calls)
    return op_layer


def _are_new(inferred: Integers, recorded: Integers) -> Mask:
    """The calls of the inferred layers that modules say nothing of, and could have numbered."""
    if (recorded < 0).all():
        return inferred >= 0
    run = np.cumsum(np.diff(inferred, prepend=-2) != 0)
    return (inferred >= 0) & (inferred <= recorded.max()) & ~np.isin(run, run[recorded >= 0])
