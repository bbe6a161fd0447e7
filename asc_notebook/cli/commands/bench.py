"""`asc-notebook bench`."""

from functools import partial

import click

from asc_notebook.api.compare.benchmark import benchmark_document, benchmark_text
from asc_notebook.api.compare.sweeping import DEFAULT_WARMUP, Sweep
from asc_notebook.api.recording.options import recording_options
from asc_notebook.api.recording.programs import keeping_stdout_clean
from asc_notebook.cli.job import RunSettings, with_job
from asc_notebook.cli.output import print_json, writing
from asc_notebook.common.messages import tr


@click.command(
    help=tr("Time models at several batch sizes, without a profiler."),
    epilog="\b\nasc-notebook bench --models resnet50,bert,gpt --batch-size 32,64,128",
)
@click.option("--no-profile", is_flag=True, help=tr("Leave out the profiled pass."))
@with_job
def bench(job: RunSettings) -> int:
    if not job.models:
        message = tr("Name the models with --models, or as profiling.model in --config.")
        raise click.UsageError(message)
    flags, sizes = job.flags, job.batch_sizes
    workloads = [job.workload(model) for model in job.models]
    calls = {"repeat": flags["steps"], "warmup": job.warmup(DEFAULT_WARMUP)}
    with keeping_stdout_clean(flags["as_json"]):
        sweep = Sweep(recording_options(flags | calls), profiled=not flags["no_profile"])
    report = job.report("benchmark")
    try:
        with keeping_stdout_clean(flags["as_json"]):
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
