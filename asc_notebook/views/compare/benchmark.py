"""A benchmark's words and table, the same in every medium."""

import pandas as pd

from asc_notebook.analysis.compare.benchmark import OK, BenchmarkData, Trial
from asc_notebook.common.messages import tr
from asc_notebook.common.units import counted, format_bytes, format_share, format_us, listed
from asc_notebook.tables.profile_data import device_label
from asc_notebook.views.core.overview import TextTable
from asc_notebook.views.core.wording import format_rate


def heading(data: BenchmarkData) -> str:
    calls = data.info["options"]["warmup"]
    warmup = counted(calls, "warm-up call", "warm-up calls") if calls else "no warm-up"
    return (
        f"{device_label(data.info)} · {counted(len(data.trials), 'setting', 'settings')} · {warmup}"
    )


def sentence(data: BenchmarkData) -> str:
    ranked = data.ranked()
    if not ranked:
        return (
            tr("Every setting ran out of memory.")
            if data.trials[1:]
            else tr("It ran out of memory.")
        )
    best, worst = ranked[0], ranked[-1]
    speed = f"{format_us(best.quantile_us(0.5))} a call"
    if best.items:
        speed = tr("{format_rate} items a second, at {speed}").format(
            format_rate=format_rate(1000000.0 / best.cost()), speed=speed
        )
    if len(data.trials) == 1:
        return tr("{speed}: the median of {calls}.").format(
            speed=speed, calls=counted(len(best.times_us), "call", "calls")
        )
    if data.objection():
        if worst is not best:
            speed += tr(" for {label}, up to {time} for {label2}").format(
                label=best.label, time=format_us(worst.quantile_us(0.5)), label2=worst.label
            )
        else:
            speed += tr(" for {label}, which alone fitted").format(label=best.label)
        return tr(
            "No winner: time alone cannot rank different amounts of work. It took {speed}."
        ).format(speed=speed)
    text = tr("Best: {label}, with {speed}.").format(label=best.label, speed=speed)
    close = data.too_close()
    if worst is not best and worst not in close:
        text += tr(" That is {format_rate}× as fast as {label}.").format(
            format_rate=format_rate(worst.cost() / best.cost()), label=worst.label
        )
    if close:
        labels = [trial.label for trial in data.trials if trial in close]
        # A label of several variables has commas of its own.
        others = listed([f"({label})" if "," in label else label for label in labels], 3)
        text += tr(" Too close to call against {others}.").format(others=others)
    if not best.items and not all(trial.shows_its_work for trial in ranked):
        text += tr(" That assumes that the settings do the same work, which could not be checked.")
    return text


def peak_title(data: BenchmarkData) -> str:
    return tr("Peak in a call") if data.info["backend"] == "cpu" else "Peak allocated"


def table(data: BenchmarkData) -> TextTable:
    figures = data.table()
    columns = {
        "Setting": [trial.label or "(the code)" for trial in data.trials],
        "Median": figures.median_us.map(format_us, na_action="ignore"),
        "Middle half": [_spread(trial) for trial in data.trials],
        "First call": figures.first_us.map(format_us, na_action="ignore"),
        "Calls": [f"{count:,}" if count else None for count in figures.repeats],
        "Items/s": figures.items_per_s.map(format_rate, na_action="ignore"),
        peak_title(data): figures.peak_bytes.map(format_bytes, na_action="ignore"),
        "Utilization": figures.utilization.map(format_share, na_action="ignore"),
        "Status": figures.status.where(figures.status != OK),
    }
    cells = pd.DataFrame(columns, dtype=object).dropna(axis=1, how="all")
    return TextTable(list(cells), cells.where(cells.notna(), "").to_numpy().tolist())


def _spread(trial: Trial) -> str | None:
    if len(trial.times_us) < 2:
        return None
    return f"{format_us(trial.quantile_us(0.25))} – {format_us(trial.quantile_us(0.75))}"
