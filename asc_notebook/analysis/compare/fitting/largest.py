"""The largest value of a swept variable whose peak would fit, or why that cannot be told."""

import math
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from asc_notebook.analysis.compare.benchmark import OUT_OF_MEMORY, BenchmarkData, Trial, is_amount
from asc_notebook.analysis.compare.fitting.curves import (
    FEWEST_POINTS,
    Curves,
    Floats,
    Point,
    fitted,
    largest_within,
    levels_at,
)
from asc_notebook.common.errors import refusal
from asc_notebook.common.messages import prose, tr
from asc_notebook.common.units import format_bytes, listed

LINEAR, QUADRATIC = "linear", "quadratic"
# These are multiples of the largest measured value: past the first an answer is doubtful, and past
# the second none is given.
_FAR, _TOO_FAR = 32, {LINEAR: 10_000, QUADRATIC: 200}
# Answers that differ by less than this share agree.
_CLOSE = 0.05
# Peaks that rise by less than this share of their height may all lie on a plateau.
_FLAT = 0.05


class Answer(NamedTuple):
    """The answer for one setting of the other swept variables, which `others` names."""

    others: str
    value: int
    peak_bytes: int
    model: str
    # The constant, the linear and the square term of the moment that is the peak at `value`.
    terms: tuple[float, ...]
    points: list[Point]
    curves: Curves
    # The values that ran out of memory.
    failed: list[float]
    doubts: list[str]
    # Whether a failed run set the value, which itself is not known to run.
    is_upper_bound: bool

    def in_brief(self) -> str:
        """The value and its setting, for a list that has no room for the doubts themselves."""
        text = tr("{value:,} ({setting}; unsure)") if self.doubts else "{value:,} ({setting})"
        return text.format(value=self.value, setting=self.others)


class FitData(NamedTuple):
    benchmark: BenchmarkData
    variable: str
    capacity_bytes: int
    is_default_capacity: bool
    # The smallest comes first.
    answers: list[Answer]


def largest_fit(data: BenchmarkData, variable: str, capacity_bytes: float | None) -> FitData:
    _check_variable(data, variable)
    capacity = _capacity(data, capacity_bytes)
    groups: dict[str, list[Trial]] = defaultdict(list)
    for trial in data.trials:
        rest = {name: label for name, label in trial.setting.items() if name != variable}
        groups[Trial(rest).label].append(trial)
    # What failed on this device may well fit into a larger one.
    failures_count = capacity <= (data.device_bytes or math.inf)
    answers, faults = [], []
    for others, trials in groups.items():
        try:
            answers.append(_Question(variable, capacity, trials, failures_count).answer(others))
        except _UnanswerableError as fault:
            which = tr("There is no answer for {setting}.").format(setting=others)
            faults.append(prose(others and which, str(fault)))
    if faults:
        found = [answer.in_brief() for answer in answers]
        rest_found = tr("The other settings give {values}.").format(values=listed(found))
        raise refusal(ValueError(prose(faults[0], rest_found if found else None)))
    answers.sort(key=lambda answer: answer.value)
    return FitData(data, variable, capacity, capacity_bytes is None, answers)


def _check_variable(data: BenchmarkData, variable: str) -> None:
    swept = list(data.trials[0].setting)
    if variable not in swept:
        message = tr("variable must be one of those swept, {swept}, not {variable!r}.")
        if not swept:
            message = tr("Nothing was swept. Run the benchmark with --sweep {variable}=2,4,8.")
        raise refusal(ValueError(message.format(swept=listed(swept), variable=variable)))
    for trial in data.trials:
        if not is_amount(value := trial.setting[variable]):
            message = tr("{variable} must be swept over sizes, but one of its values is {value!r}.")
            raise refusal(ValueError(message.format(variable=variable, value=value)))


def _capacity(data: BenchmarkData, given: float | None) -> int:
    if given is None and data.usable_bytes:
        return data.usable_bytes
    if given is None:
        cause = tr("The size of the device's memory is unknown.")
        if data.info["backend"] == "cpu":
            cause = tr("The benchmark ran on the CPU, so there is no device's memory to fit into.")
        raise refusal(ValueError(prose(cause, tr("Give capacity_bytes, such as 32 * 2**30."))))
    if isinstance(given, bool) or not 1 <= given < math.inf:
        message = tr("capacity_bytes must be a positive number, such as 32 * 2**30, not {given!r}.")
        raise refusal(ValueError(message.format(given=given)))
    return int(given)


class _UnanswerableError(Exception):
    pass


class _Question:
    """What fits, with the other swept variables held still."""

    def __init__(
        self, variable: str, capacity: int, trials: list[Trial], failures_count: bool
    ) -> None:
        self._variable, self._capacity = variable, capacity
        ran = [trial for trial in trials if trial.status != OUT_OF_MEMORY]
        self._ran = sorted({trial.setting[variable] for trial in ran})
        self._failed = sorted({trial.setting[variable] for trial in trials} - {*self._ran})
        self._bound = min(self._failed, default=None) if failures_count else None
        points = [
            Point(trial.setting[variable], trial.whole_peak_bytes, trial.moments)
            for trial in ran
            if trial.whole_peak_bytes is not None
        ]
        # Of a value that was swept twice, the higher peak counts.
        self._points = list({p.value: p for p in sorted(points, key=lambda p: p[:2])}.values())

    def answer(self, others: str) -> Answer:
        curves, points = self._curves(), self._points
        most = points[-1].value
        limit = math.ceil(most * max(_TOO_FAR.values())) + 1
        predicted = self._within(curves.terms, limit)
        self._check_bend(predicted, curves, limit)
        value = predicted if self._bound is None else min(predicted, math.ceil(self._bound) - 1)
        if value < 1:
            message = tr(
                "No value of {variable} fits into {capacity}: even {variable}=1 would take {peak}."
            )
            raise self._fault(message, peak=format_bytes(levels_at(curves.terms, 1).max()))
        levels = levels_at(curves.terms, value)
        terms = tuple(curves.terms[levels.argmax()].tolist())
        model = QUADRATIC if terms[2] else LINEAR
        self._check_reach(value, model, curves)
        measured = {point.value: point.peak_bytes for point in points}
        peak = min(measured.get(value, round(levels.max())), self._capacity)
        is_bound = predicted > value and value not in self._ran
        doubts = [self._bound_doubt(value)] if is_bound else []
        doubts += self._doubts(value, curves, limit) if predicted == value > most else ()
        fit = model, terms, points, curves
        return Answer(others, value, peak, *fit, self._failed, doubts, is_bound)

    def _within(self, terms: Floats, limit: int) -> int:
        """The largest value that fits by these terms, unless a measurement says otherwise."""
        over = [point.value for point in self._points if point.peak_bytes > self._capacity]
        if over:
            limit = math.ceil(over[0]) - 1
        known = (int(p.value) for p in self._points if not over or p.value < over[0])
        return max(largest_within(terms, self._capacity, limit), max(known, default=0))

    def _curves(self) -> Curves:
        if len(self._ran) < FEWEST_POINTS:
            message = tr(
                "A fit needs three values of {variable} that run, and the benchmark has {count}. "
                "Measure with --sweep {variable}={values}."
            )
            if self._failed and self._failed[0] <= FEWEST_POINTS:
                message = tr(
                    "A fit needs three values of {variable} that run, but {variable}={failed} "
                    "already ran out of memory."
                )
            figures = {"count": len(self._ran), "failed": listed(self._failed[:1])}
            raise self._fault(message, values=self._three(), **figures)
        if len(self._points) < FEWEST_POINTS:
            message = tr(
                "The peak is known for fewer than three values of {variable}. On the CPU it comes "
                "from the profiled pass, so leave out --no-profile, and see `problems`."
            )
            raise self._fault(message)
        if curves := fitted(self._points):
            return curves
        peaks = [point.peak_bytes for point in self._points]
        message = tr(
            "The peaks follow neither a line nor a parabola in {variable}: {peaks}. Small values "
            "may lie on a plateau, so measure with --sweep {variable}={values}. Check too that the "
            "code's tensors grow with {variable}, and that nothing leaks."
        )
        if peaks == sorted(peaks, reverse=True):
            message = tr(
                "The peak does not grow with {variable}: {peaks}. If the code's tensors do, "
                "measure larger values, with --sweep {variable}={values}."
            )
        raise self._fault(message, peaks=self._peaks(), values=self._three())

    def _peaks(self) -> str:
        peak = tr("{peak} at {value:,}")
        return listed(
            [peak.format(peak=format_bytes(p.peak_bytes), value=p.value) for p in self._points]
        )

    def _three(self, largest: float | None = None) -> str:
        """Three values to measure next: larger ones, but none that is known to fail."""
        largest = math.ceil(largest or 4 * max([*self._ran[-1:], 1]))
        if self._failed:
            largest = min(largest, math.ceil(self._failed[0]) - 1)
        values = [largest // 4, largest // 2, largest] if largest > 3 else [1, 2, 3]
        return ",".join(map(str, values))

    def _check_bend(self, value: int, curves: Curves, limit: int) -> None:
        """Refuse a parabola through just three peaks, since a change of phase bends them too."""
        if not curves.is_of_peaks or curves.is_confirmed or not curves.terms[0, 2]:
            return
        straight = self._within(curves.straight, limit)
        if value < self._points[-1].value or value >= straight * (1 - _CLOSE):
            return
        message = tr(
            "Only the peak of each whole call could be fitted, and the peaks bend upwards: "
            "{peaks}. That may be a square in {variable}, or the smallest may lie on a plateau, "
            "such as the optimizer's step. Measure with --sweep {variable}={values}."
        )
        values = sorted({*map(int, self._three().split(",")), math.ceil(curves.values[1])})
        raise self._fault(message, peaks=self._peaks(), values=",".join(map(str, values)))

    def _check_reach(self, value: int, model: str, curves: Curves) -> None:
        first, last = self._points[0], self._points[-1]
        is_flat = last.peak_bytes - first.peak_bytes < _FLAT * last.peak_bytes
        if curves.is_of_peaks and is_flat and value > 2 * last.value:
            message = tr(
                "The peak barely grows with {variable}, so it may lie on a plateau, such as the "
                "optimizer's step. Measure with --sweep {variable}={values}."
            )
            raise self._fault(message, values=self._three(last.value * 8))
        if value > _TOO_FAR[model] * last.value:
            message = tr(
                "{capacity} is too far from what was measured: {variable} would be over {times:,} "
                "times the largest value, {most:,}. Measure with --sweep {variable}={values}."
            )
            figures = {"times": _TOO_FAR[model], "most": last.value}
            raise self._fault(message, values=self._three(last.value * _FAR * 4), **figures)

    def _bound_doubt(self, value: int) -> str:
        ran = max((one for one in self._ran if one <= value), default=0)
        return tr(
            "{variable}={bound:,} ran out of memory although its peak should fit, so {value:,} is "
            "only an upper bound. Measure the values above {ran:,}."
        ).format(variable=self._variable, bound=self._bound, value=value, ran=ran)

    def _doubts(self, value: int, curves: Curves, limit: int) -> Iterator[str]:
        """The doubts about a value beyond those that were measured."""
        most, names = self._points[-1].value, {"variable": self._variable, "value": value}
        if value > _FAR * most:
            yield tr(
                "That is {times:,.0f} times the largest value that was measured. Check it with a "
                "run near {variable}={value:,}."
            ).format(times=value / most, **names)
        if (least := self._within(curves.most_bent, limit)) < value * (1 - _CLOSE):
            yield tr(
                "The peaks bend slightly. If that is a square and not rounding, only "
                "{variable}={least:,} fits. Larger values would tell."
            ).format(least=least, **names)
        if curves.is_of_peaks:
            yield tr(
                "Only the peak of each whole call could be fitted, so a part of the call that "
                "grows faster may overtake it."
            )
        if curves.is_from_two:
            yield tr(
                "{variable}={small:.10g} skips some allocations, so it only checks the line "
                "through the two larger values, and a slight square could go unseen. "
                "--sweep {variable}={values} would show one."
            ).format(small=curves.values[0], values=self._three(2 * most), **names)

    def _fault(self, message: str, **figures: object) -> _UnanswerableError:
        names = {"variable": self._variable, "capacity": format_bytes(self._capacity)}
        return _UnanswerableError(message.format(**names, **figures))
