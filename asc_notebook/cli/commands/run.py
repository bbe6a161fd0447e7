"""`asc-notebook run`."""

import shutil
import tempfile
import traceback
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import click

from asc_notebook.api.compare.sweeping import DEFAULT_WARMUP
from asc_notebook.api.loading import load
from asc_notebook.api.profile import Profile
from asc_notebook.api.recording.code_recording import CodeRecording, has_work
from asc_notebook.cli.job import RunSettings, keeping_stdout_clean, with_job
from asc_notebook.cli.options import include, print_json
from asc_notebook.cli.output import checked_target, writing
from asc_notebook.common.errors import CaptureError, RecordingError
from asc_notebook.common.interrupts import patient, uninterrupted
from asc_notebook.common.messages import tr
from asc_notebook.export.summary import summary_document
from asc_notebook.hardware.visible_devices import host_number
from asc_notebook.record.ascend.msprof_program import MsprofProgram
from asc_notebook.record.options import DEFAULT_MAX_OPS, OptionError, RecordOptions
from asc_notebook.record.target import choose_target
from asc_notebook.record.workloads import scripts
from asc_notebook.record.workloads.models import ARCHITECTURES
from asc_notebook.record.workloads.timing import is_out_of_memory
from asc_notebook.store.atomic import replacing
from asc_notebook.tables.problems import Problems
from asc_notebook.views.core.overview import overview
from asc_notebook.views.core.plain_text import overview_text

DEFAULT_STEPS = 5
_FOR_MODELS = ("model", "batch_size", "train", "seq_len", "dtype")
_FOR_RECORDINGS = (
    *("steps", "warmup", "max_ops", "level", "metrics", "l2_cache", "gc", "include", "graph"),
    *("no_shapes", "no_memory", "no_lines"),
)


@click.command(context_settings={"allow_interspersed_args": False})
@click.argument("program", nargs=-1, type=click.UNPROCESSED, metavar="[SCRIPT [ARGS]...]")
@click.option("--msprof", is_flag=True, help=tr("Run any command under the vendor's msprof."))
@click.option("--save", metavar="PATH", help=tr("Also save the profile as a .npuprof file."))
@click.option("--keep-raw", metavar="DIR", help=tr("Keep the profiler's own files inside DIR."))
@click.option(
    "--max-ops",
    type=click.IntRange(1),
    metavar="N",
    help=tr("Stop recording after about N operator calls: {default_max_ops}.").format(
        default_max_ops=DEFAULT_MAX_OPS
    ),
)
@click.option("--level", type=click.IntRange(0, 2), help=tr("NPU only: 0, 1 (default) or 2."))
@click.option("--metrics", metavar="GROUP", help=tr("NPU only: the AI Core counters."))
@click.option("--l2-cache", is_flag=True, help=tr("NPU only: also record L2 cache hit rates."))
@click.option("--gc", is_flag=True, help=tr("Also record Python's garbage collections."))
@include
@click.option(
    "--graph", is_flag=True, help=tr("Record the flow of tensors. It inflates host times.")
)
@click.option("--no-shapes", is_flag=True, help=tr("Do not record shapes."))
@click.option("--no-memory", is_flag=True, help=tr("Do not record allocations."))
@click.option("--no-lines", is_flag=True, help=tr("Do not record lines and modules."))
@with_job
def run(job: RunSettings) -> int:
    """Profile a script, a model or any program, and write a report.

    \b
    asc-notebook run --skip 2 --steps 5 train.py --epochs 1
    asc-notebook run --model resnet50 --batch-size 32
    asc-notebook run --msprof -- ./infer model.om

    Options go before the script; what follows it is the script's. If the program fails, the
    report covers what ran, and the exit status is the program's.
    """
    if job.flags["msprof"]:
        return _run_command(job)
    return _run_script(job) if job.flags["program"] else _run_model(job)


def _run_script(job: RunSettings) -> int:
    script, *arguments = job.flags["program"]
    _refuse(job, _FOR_MODELS, "a script")
    scripts.check_script(script)
    options = _options(job, skip=job.warmup(0), steps=job.steps)
    deliver = _delivery(job, Path(script).stem)
    path = Path(script).absolute()
    try:
        return _record(job, options, partial(scripts.run_script, script, arguments), 0, deliver)
    except Exception as error:
        if not (frames := scripts.users_frames(error, path)):
            raise
        traceback.print_exception(type(error), error, frames)
        return 1


def _run_model(job: RunSettings) -> int:
    if not job.models:
        raise click.UsageError(tr("Give a script, --model NAME, or --msprof -- COMMAND."))
    if len(job.models) > 1 or len(job.batch_sizes) > 1:
        raise click.UsageError(tr("run takes one model and one batch size; bench takes several."))
    (model,), (batch_size,) = job.models, job.batch_sizes
    # A built-in model has no lines of the user's.
    is_built_in = model in ARCHITECTURES and not job.flags["no_lines"]
    packages = job.flags["include"] or ("transformers",) * is_built_in
    options = _options(job, repeat=job.steps or DEFAULT_STEPS, include=packages)
    with keeping_stdout_clean(job.flags["as_json"]):
        workload = job.workload(model)
    described = {"model": model, "batch_size": batch_size, **workload.described()}
    deliver = _delivery(job, model, described)
    try:
        with keeping_stdout_clean(job.flags["as_json"]):
            target = choose_target(options.device, Problems())
            step = workload.build(batch_size, target)
        with target.made_current():
            return _record(job, options, step, job.warmup(DEFAULT_WARMUP), deliver)
    except Exception as error:
        if not is_out_of_memory(error):
            raise
        raise RecordingError(
            tr(
                "{model} ran out of memory at batch size {batch_size}. Choose a smaller one."
            ).format(model=model, batch_size=batch_size)
        ) from None


def _run_command(job: RunSettings) -> int:
    if not job.flags["program"]:
        raise click.UsageError(tr("Give the command to run: --msprof -- COMMAND."))
    _refuse(job, (*_FOR_MODELS, *_FOR_RECORDINGS), tr("--msprof; its own options go after --"))
    backend, _, index = _options(job).device.partition(":")
    if backend not in ("auto", "npu"):
        raise OptionError(
            tr("msprof records NPUs, not the device {backend}").format(backend=backend)
        )
    program = MsprofProgram(job.flags["program"])
    deliver, kept = _delivery(job, program.name), _path(job, "keep_raw")
    try:
        if kept:
            kept.mkdir(parents=True, exist_ok=True)
        folder = Path(tempfile.mkdtemp(prefix="msprof_", dir=kept))
    except OSError as error:
        raise OptionError(
            tr("No folder can be made for msprof's data: {error}").format(error=error)
        ) from None
    try:
        who, status = program.run(folder)
        ending = tr("{who} ended with status {status}").format(who=who, status=status)
        if not any(folder.iterdir()):
            raise RecordingError(
                tr(
                    "{ending} and recorded nothing. Check what it printed, and that the program "
                    "uses the NPU."
                ).format(ending=ending)
            )
        problems = Problems()
        if status:
            click.echo(f"{ending}.", err=True)
            problems.warning(tr("{ending}; the profile may be partial.").format(ending=ending))
        data = load(folder, device=host_number(int(index)) if index else None)._data
        problems.extend_from(data.problems)
        deliver(Profile(replace(data, problems=problems.table())))
    except BaseException:
        kept = folder if any(folder.iterdir()) else None
        raise
    finally:
        if kept:
            click.echo(tr("msprof's data is kept in {folder}").format(folder=folder), err=True)
        else:
            shutil.rmtree(folder, ignore_errors=True)
    return status


@uninterrupted
def _record(
    job: RunSettings,
    options: RecordOptions,
    code: Callable[[], object],
    warmup: int,
    deliver: Callable[[Profile], None],
) -> int:
    recording = CodeRecording(options)
    try:
        with keeping_stdout_clean(job.flags["as_json"]):
            recording.run(code, warmup)
    finally:
        # A script that only refused its arguments must not replace the last report.
        is_void = recording.code_failed and not (recording.result and has_work(recording.result))
        if recording.result is not None and not is_void:
            deliver(recording.result)
    assert recording.result is not None
    problems = recording.result.problems
    if len(errors := problems.message[problems.severity == "error"]):
        raise CaptureError(errors.iloc[0])
    return 0


def _delivery(
    job: RunSettings, name: str, described: dict[str, object] | None = None
) -> Callable[[Profile], None]:
    """Checks the targets now, and fixes them before a script can change the folder."""
    saved = _path(job, "save")
    if saved and saved.suffix != ".npuprof":
        raise OptionError(
            tr("--save takes a .npuprof file, not {save}").format(save=job.flags["save"])
        )
    saved = saved and checked_target(saved, [".npuprof"], [], job.flags["force"])
    report = job.report(f"{name}-profile", job.flags["program"])

    @uninterrupted
    def deliver(profile: Profile) -> None:
        profile.info["options"] |= described or {}
        if saved:
            with writing(saved):
                profile.save(saved, overwrite=True)
        try:
            show(profile)
        except KeyboardInterrupt:
            click.echo(
                tr("The profile is kept in {saved}").format(saved=saved or _rescued(profile)),
                err=True,
            )
            raise

    @patient
    def show(profile: Profile) -> None:
        if job.flags["as_json"]:
            print_json(summary_document(profile._data))
        else:
            click.echo(overview_text(overview(profile._data)))
        with writing(report):
            _export(profile, report, job)

    return deliver


def _rescued(profile: Profile) -> Path:
    path = Path(tempfile.mkdtemp(prefix="asc_notebook_")) / "interrupted.npuprof"
    profile.save(path)
    return path


def _export(profile: Profile, report: Path, job: RunSettings) -> None:
    if report.suffix.lower() != ".html":
        profile.export(report, overwrite=job.flags["force"])
        return
    # It brings in Bokeh, which the other commands start without.
    from asc_notebook.export.html.report import write_report

    left_out = [kind.capitalize() for kind, wanted in job.plots.items() if not wanted]
    with replacing(report) as file:
        write_report(profile._data, file, left_out)


def _options(job: RunSettings, **steps: Any) -> RecordOptions:
    flags = job.flags
    settings = {
        key: flags[key] for key in ("device", "metrics", "l2_cache", "gc", "include", "graph")
    }
    settings |= {key: not flags[f"no_{key}"] for key in ("shapes", "memory", "lines")}
    settings |= {"level": 1 if flags["level"] is None else flags["level"]}
    settings |= {"max_ops": flags["max_ops"] or DEFAULT_MAX_OPS}
    return RecordOptions(**settings | steps, keep_raw=_path(job, "keep_raw"))


def _path(job: RunSettings, flag: str) -> Path | None:
    return None if job.flags[flag] is None else Path(job.flags[flag]).expanduser().absolute()


def _refuse(job: RunSettings, flags: tuple[str, ...], what: str) -> None:
    for flag in flags:
        if not (job.flags[flag] is None or job.flags[flag] is False or job.flags[flag] == ()):
            raise OptionError(
                tr("--{replace} has no effect with {what}").format(
                    replace=flag.replace("_", "-"), what=what
                )
            )
