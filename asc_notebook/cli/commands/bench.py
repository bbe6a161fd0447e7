"""`asc-notebook bench`."""

from functools import partial

import click

from asc_notebook.api.compare.benchmark import Benchmark
from asc_notebook.api.compare.sweeping import DEFAULT_WARMUP, Setting, Sweep, SweepOptions
from asc_notebook.cli.job import RunSettings, keeping_stdout_clean, with_job
from asc_notebook.cli.options import print_json
from asc_notebook.cli.output import print_report, writing
from asc_notebook.common.messages import tr
from asc_notebook.views.compare import benchmark as words
from asc_notebook.views.core.wording import notices_of


@click.command()
@click.option("--no-profile", is_flag=True, help=tr("Leave out the profiled pass."))
@with_job
def bench(job: RunSettings) -> int:
    """Time models at several batch sizes, without a profiler.

    \b
    asc-notebook bench --models resnet50,bert,gpt --batch-size 32,64,128
    """
    if not job.models:
        raise click.UsageError(
            tr("Name the models with --models, or as profiling.model in --config.")
        )
    sizes, prints_json = job.batch_sizes, job.flags["as_json"]
    with keeping_stdout_clean(prints_json):
        workloads = [job.workload(model) for model in job.models]
        sweep = Sweep(
            SweepOptions(
                device=job.flags["device"],
                repeat=job.steps,
                warmup=job.warmup(DEFAULT_WARMUP),
                profiled=not job.flags["no_profile"],
            )
        )
    report = job.report("benchmark")
    sweep.data.info["options"] |= workloads[0].described()
    if len(workloads) > 1:
        sweep.data.problems.info(
            tr("The models do different work for an item, so their ranking is by throughput alone.")
        )
    settings = [
        Setting(
            {"model": workload.model, "batch_size": size},
            partial(workload.build, size, sweep.target),
            partial(int, size),
        )
        for workload in workloads
        for size in sizes
    ]
    try:
        with keeping_stdout_clean(prints_json):
            sweep.run(settings, partial(click.echo, err=True))
    finally:
        if sweep.data.trials:
            data = sweep.data
            result = Benchmark(data, [kind for kind, wanted in job.plots.items() if wanted])
            if prints_json:
                print_json(result._document())
            else:
                doubts = notices_of(result.problems)
                print_report(words.heading(data), words.sentence(data), doubts, [words.table(data)])
            with writing(report):
                result.export(report, overwrite=job.flags["force"])
    if not sweep.data.ranked():
        raise click.UsageError(tr("Every setting ran out of memory. Choose smaller batch sizes."))
    return 0
