"""A benchmark's words and table, the same in every medium."""

from asc_notebook.analysis.compare.benchmark import OUT_OF_MEMORY, BenchmarkData, Trial
from asc_notebook.common.messages import prose, tr
from asc_notebook.common.units import counted, format_bytes, format_share, format_us, listed
from asc_notebook.tables.profile_data import device_label
from asc_notebook.views.core.text_table import TextTable
from asc_notebook.views.core.wording import format_rate


def heading(data: BenchmarkData) -> str:
    calls = data.info["options"]["warmup"]
    warmup = counted(calls, "warm-up call", "warm-up calls") if calls else tr("no warm-up")
    settings = counted(len(data.trials), "setting", "settings")
    return f"{device_label(data.info)} · {settings} · {warmup}"


def sentence(data: BenchmarkData) -> str:
    ranked, is_sweep = data.ranked(), len(data.trials) > 1
    if not ranked:
        return tr("Every setting ran out of memory.") if is_sweep else tr("It ran out of memory.")
    best, worst = ranked[0], ranked[-1]
    speed = _speed(best)
    if not is_sweep:
        calls = counted(len(best.times_us), "call", "calls")
        return tr("{speed}: the median of {calls}.").format(speed=speed, calls=calls)
    if data.objection():
        if worst is best:
            took = tr("It took {speed} for {quickest}, which alone fitted.")
        else:
            took = tr("It took {speed} for {quickest}, up to {time} for {slowest}.")
        time = format_us(worst.quantile_us(0.5))
        took = took.format(speed=speed, quickest=best.label, time=time, slowest=worst.label)
        return prose(tr("No winner: time alone cannot rank different amounts of work."), took)
    said = [tr("Best: {setting}, with {speed}.").format(setting=best.label, speed=speed)]
    close = data.too_close()
    if worst is not best and worst not in close:
        factor = format_rate(worst.cost() / best.cost())
        message = tr("That is {factor}× as fast as {setting}.")
        said.append(message.format(factor=factor, setting=worst.label))
    if close:
        labels = [trial.label for trial in data.trials if trial in close]
        # A label of several variables has commas of its own.
        others = listed([f"({label})" if "," in label else label for label in labels], 3)
        said.append(tr("Too close to call against {settings}.").format(settings=others))
    if not best.items and not all(trial.shows_its_work for trial in ranked):
        said.append(
            tr("That assumes that the settings do the same work, which could not be checked.")
        )
    return prose(*said)


def _speed(trial: Trial) -> str:
    time = format_us(trial.quantile_us(0.5))
    if not trial.items:
        return tr("{time} a call").format(time=time)
    rate = format_rate(1e6 / trial.cost())
    return tr("{rate} items a second, at {time} a call").format(rate=rate, time=time)


def peak_title(data: BenchmarkData) -> str:
    return tr("Peak in a call") if data.info["backend"] == "cpu" else tr("Peak allocated")


def failure(trial: Trial) -> str | None:
    """Why a setting has no times, or None if it ran."""
    return tr("out of memory") if trial.status == OUT_OF_MEMORY else None


def table(data: BenchmarkData) -> TextTable:
    figures = data.table()
    columns = {
        tr("Setting"): [trial.label or tr("(the code)") for trial in data.trials],
        tr("Median"): figures.median_us.map(format_us, na_action="ignore"),
        tr("Middle half"): [_spread(trial) for trial in data.trials],
        tr("First call"): figures.first_us.map(format_us, na_action="ignore"),
        tr("Calls"): [f"{count:,}" if count else None for count in figures.repeats],
        tr("Items/s"): figures.items_per_s.map(format_rate, na_action="ignore"),
        peak_title(data): figures.peak_bytes.map(format_bytes, na_action="ignore"),
        tr("Utilization"): figures.utilization.map(format_share, na_action="ignore"),
        tr("Status"): [failure(trial) for trial in data.trials],
    }
    return TextTable.of(columns).without_blank_columns()


def _spread(trial: Trial) -> str | None:
    if len(trial.times_us) < 2:
        return None
    return f"{format_us(trial.quantile_us(0.25))} – {format_us(trial.quantile_us(0.75))}"
