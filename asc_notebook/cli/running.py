"""What `run` and `bench` do."""

import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import click

from asc_notebook.api.cluster.cluster import Cluster
from asc_notebook.api.cluster.printing import cluster_document, cluster_text
from asc_notebook.api.compare.benchmark import benchmark_document, benchmark_text
from asc_notebook.api.compare.sweeping import DEFAULT_WARMUP, Sweep
from asc_notebook.api.kernel.profile import KernelProfile
from asc_notebook.api.kernel.recording import KernelRecording
from asc_notebook.api.profile import Profile
from asc_notebook.api.profile_output import exported_document, overview_text, write_report
from asc_notebook.api.recording import programs, rank_files
from asc_notebook.api.recording.late_options import warn_of_late_options
from asc_notebook.api.recording.launching import LaunchedScript
from asc_notebook.api.recording.options import COMMAND_OPTIONS, recording_options
from asc_notebook.api.recording.scripts import Script, record_script
from asc_notebook.cli.failures import usage_errors
from asc_notebook.cli.job import CODE_FAILED, RunSettings
from asc_notebook.cli.job_options import PLOT_OPTIONS
from asc_notebook.cli.options import refuse, unused_flags
from asc_notebook.cli.output import print_json, print_kernel, writing
from asc_notebook.common.errors import OptionError, RecordingError
from asc_notebook.common.interrupts import patient, uninterrupted
from asc_notebook.common.messages import tr

DEFAULT_STEPS = 5
_FOR_SCRIPTS = {"nproc", "is_module"}
_FOR_MODELS = {"model", "batch_size", "train", "seq_len", "dtype"}
# msprof runs in a process of its own, which most recording options cannot reach.
_NOT_FOR_MSPROF = {*_FOR_MODELS, *COMMAND_OPTIONS} - {"device", "save", "overwrite", "keep_raw"}
_NOT_FOR_MSPROF_OP = {*_NOT_FOR_MSPROF, *_FOR_SCRIPTS, *PLOT_OPTIONS, "device", "msprof"}


def run(job: RunSettings) -> int:
    if job.flags["msprof_op"]:
        return _run_kernel(job)
    refuse({"kernel"}, tr("{flag} needs --msprof-op"))
    if job.flags["program"] and not job.flags["msprof"]:
        return _run_script(job)
    refuse(_FOR_SCRIPTS, tr("{flag} needs a Python script or module, and no --model or --msprof"))
    return _run_command(job) if job.flags["msprof"] else _run_model(job)


def _run_script(job: RunSettings) -> int:
    name, *arguments = job.flags["program"]
    refuse(_FOR_MODELS, tr("{flag} has no effect with a script"))
    script = Script(name, tuple(arguments), job.flags["is_module"])
    script.check()
    # The options of a model would be refused before the script, so they can only be its own.
    warn_of_late_options(script, unused_flags(apart_from=_FOR_MODELS))
    if job.flags["nproc"]:
        return _launch(job, script)
    options = _options(job, skip=job.warmup(0), warmup=0)
    deliver, path = _delivery(job, script.stem), script.path
    try:
        record_script(script, options, deliver, job.flags["as_json"])
    except Exception as error:
        if not programs.print_users_traceback(error, path):
            raise
        return CODE_FAILED
    return 0


@uninterrupted
def _launch(job: RunSettings, script: Script) -> int:
    options = recording_options(job.flags | {"skip": job.warmup(0), "warmup": 0})
    if options.save:
        with usage_errors(OSError):
            options.save.parent.mkdir(parents=True, exist_ok=True)
    launched = LaunchedScript(script, job.flags["nproc"], options)
    report = job.report(f"{script.stem}-profile", job.flags["program"])
    try:
        launched.run(sys.stderr if job.flags["as_json"] else sys.stdout)
    except RecordingError as error:
        if not launched.status:
            raise
        click.echo(f"asc-notebook: {error}", err=True)
    finally:
        if launched.path and options.save:
            click.echo(tr("Wrote {path}").format(path=launched.path), err=True)
        if launched.result is not None:
            try:
                _show(job, launched.result, report)
            except BaseException:
                click.echo(tr("The profile is kept in {path}").format(path=launched.path), err=True)
                raise
        launched.remove_files_at_exit()
    return launched.status


def _run_model(job: RunSettings) -> int:
    if not job.models:
        raise click.UsageError(tr("Give a script, --model NAME, or --msprof -- COMMAND."))
    if len(job.models) > 1 or len(job.batch_sizes) > 1:
        raise click.UsageError(tr("run takes one model and one batch size; bench takes several."))
    (model,), (batch_size,) = job.models, job.batch_sizes
    repeat = job.flags["steps"] or DEFAULT_STEPS
    options = _options(job, repeat=repeat, steps=None, warmup=job.warmup(DEFAULT_WARMUP))
    workload, deliver = job.workload(model), _delivery(job, model)
    programs.record_model(workload, batch_size, options, deliver, job.flags["as_json"])
    return 0


def _run_command(job: RunSettings) -> int:
    if not job.flags["program"]:
        raise click.UsageError(tr("Give the command to run: --msprof -- COMMAND."))
    refuse(_NOT_FOR_MSPROF, tr("{flag} has no effect with --msprof; its own options go after --"))
    recording = programs.CommandRecording(job.flags["program"], _options(job))
    return recording.run(_delivery(job, recording.name))


def _run_kernel(job: RunSettings) -> int:
    unused = tr("{flag} has no effect with --msprof-op; its own options go after --")
    refuse(_NOT_FOR_MSPROF_OP, unused)
    kept = tr("{flag} has no effect with --msprof-op: its folder is kept, where --keep-raw says")
    refuse({"save"}, kept)
    flags = job.flags
    recording = KernelRecording(flags["program"], flags["kernel"], _options(job).keep_raw)
    report = job.report(f"{recording.name}-kernel", flags["program"])

    def deliver(profile: KernelProfile) -> None:
        print_kernel(profile, flags["as_json"])
        with writing(report):
            profile.export(report, overwrite=flags["overwrite"])

    return recording.run(deliver)


def _options(job: RunSettings, **counts: int | None) -> Any:
    """`_delivery` saves the profile, since it must say so and also serves msprof."""
    return recording_options(job.flags | counts | {"save": None})


def _delivery(job: RunSettings, name: str) -> programs.Deliver:
    """Check the targets now, and make them absolute before a script can change the folder."""
    typed, overwrite, saved = job.flags["save"], job.flags["overwrite"], None
    if typed is not None:
        if Path(typed).suffix != ".npuprof":
            raise OptionError(tr("--save takes a .npuprof file, not {path}").format(path=typed))
        saved = Path(typed).expanduser().absolute()
        with usage_errors(ValueError, OSError):
            saved.parent.mkdir(parents=True, exist_ok=True)
            rank_files.check_save(saved, overwrite)
    by_all = saved is not None and rank_files.is_shared(saved)
    report = job.report(f"{name}-profile", job.flags["program"])

    @uninterrupted
    def deliver(profile: Profile) -> None:
        if saved:
            with writing(saved):
                rank_files.save(profile, saved, True, by_all)
        try:
            _show(job, profile, report)
        except KeyboardInterrupt:
            kept = saved or _rescued(profile)
            click.echo(tr("The profile is kept in {path}").format(path=kept), err=True)
            raise

    return deliver


@patient
def _show(job: RunSettings, result: Profile | Cluster, report: Path) -> None:
    as_json, overwrite = job.flags["as_json"], job.flags["overwrite"]
    if isinstance(result, Cluster):
        if as_json:
            print_json(cluster_document(result, False))
        else:
            click.echo(cluster_text(result, False))
        with writing(report):
            result.export(report, overwrite=overwrite)
        return
    if as_json:
        print_json(exported_document(result))
    else:
        click.echo(overview_text(result))
    with writing(report):
        write_report(result, report, job.plots, overwrite)


def _rescued(profile: Profile) -> Path:
    """Save a profile whose report was interrupted to a temporary folder."""
    return profile.save(Path(tempfile.mkdtemp(prefix="asc_notebook_")) / "interrupted.npuprof")


def bench(job: RunSettings) -> int:
    if not job.models:
        message = tr("Name the models with --models, or as profiling.model in --config.")
        raise click.UsageError(message)
    flags, sizes = job.flags, job.batch_sizes
    workloads = [job.workload(model) for model in job.models]
    calls = {"repeat": flags["steps"], "warmup": job.warmup(DEFAULT_WARMUP)}
    with programs.keeping_stdout_clean(flags["as_json"]):
        sweep = Sweep(recording_options(flags | calls), profiled=not flags["no_profile"])
    report = job.report("benchmark")
    try:
        with programs.keeping_stdout_clean(flags["as_json"]):
            sweep.run_models(workloads, sizes, partial(click.echo, err=True))
    finally:
        if result := sweep.result([plot for plot, is_wanted in job.plots.items() if is_wanted]):
            if flags["as_json"]:
                print_json(benchmark_document(result))
            else:
                click.echo(benchmark_text(result))
            with writing(report):
                result.export(report, overwrite=flags["overwrite"])
    if not sweep.has_timings:
        raise click.UsageError(tr("Every setting ran out of memory. Choose smaller batch sizes."))
    return 0
