"""DataFrames that display as a result. Whatever is derived from one is a plain DataFrame."""

from typing import TYPE_CHECKING, Any

import pandas as pd

from asc_notebook.analysis.roofline import ROOFLINE, roofline
from asc_notebook.analysis.roofline.peaks import Peaks, peaks_of
from asc_notebook.analysis.rules import advise
from asc_notebook.common.messages import tr
from asc_notebook.tables.profile_data import ProfileData, device_label

if TYPE_CHECKING:
    from bokeh.models import UIElement


class _Shown(pd.DataFrame):
    _needed: tuple[str, ...] = ()

    def __init__(self, table: pd.DataFrame, heading: str) -> None:
        super().__init__(table)
        self.attrs = dict(table.attrs)
        # Plain assignment would make pandas look for a column of that name.
        object.__setattr__(self, "_heading", heading)

    def __reduce_ex__(self, protocol: object) -> Any:
        return pd.DataFrame.copy, (self.copy(),)

    @property
    def _is_whole(self) -> bool:
        return set(self._needed) <= set(self.columns)

    def _bundle(self) -> dict[str, Any]:
        raise NotImplementedError

    def _repr_mimebundle_(self, include: object = None, exclude: object = None) -> dict[str, Any]:
        return self._bundle() if self._is_whole else {}

    def _repr_html_(self) -> str | None:
        return None if self._is_whole else super()._repr_html_()


class Advice(_Shown):
    """Findings, largest possible saving first. `attrs["unchecked"]` lists rules without data."""

    _needed = ("rule", "title", "saving_us", "evidence", "fix", "share", "operators")

    def _bundle(self) -> dict[str, Any]:
        from asc_notebook.views.profile.advice import advice_bundle

        return advice_bundle(self, self._heading)


class Roofline(_Shown):
    """Achieved rates per kernel and shape. It displays with its plot, which is `figure`."""

    _needed = tuple(ROOFLINE.column_names)

    def __init__(self, table: pd.DataFrame, heading: str, peaks: Peaks) -> None:
        super().__init__(table, heading)
        object.__setattr__(self, "_peaks", peaks)

    @property
    def figure(self) -> "UIElement":
        """A plain Bokeh model, for use anywhere."""
        from asc_notebook.views.profile.roofline import roofline_view

        return roofline_view(self, self._peaks).figure

    def _bundle(self) -> dict[str, Any]:
        from asc_notebook.views.profile.roofline import roofline_bundle

        return roofline_bundle(self, self._heading, self._peaks)


def advice_of(
    data: ProfileData, peak_tflops: float | None = None, peak_gb_per_s: float | None = None
) -> Advice:
    peaks = peaks_of(data.info, peak_tflops, peak_gb_per_s)
    return Advice(
        advise(data, peaks),
        tr("Advice for {device_label}").format(device_label=device_label(data.info)),
    )


def roofline_of(
    data: ProfileData, peak_tflops: float | None = None, peak_gb_per_s: float | None = None
) -> Roofline:
    peaks = peaks_of(data.info, peak_tflops, peak_gb_per_s)
    return Roofline(
        roofline(data, peaks),
        tr("Roofline of {device_label}").format(device_label=device_label(data.info)),
        peaks,
    )
