"""The ranks' mean steps, with the figures of their pipeline."""

import pandas as pd

from asc_notebook.analysis.cluster import rank_means
from asc_notebook.analysis.cluster.pipeline import pipeline_figures
from asc_notebook.tables.cluster import ClusterData


def rank_summary(data: ClusterData) -> pd.DataFrame:
    """A row per rank. Only a pipeline has `micro_batches` and `bubble_us`."""
    means, figures = rank_means(data), pipeline_figures(data)
    if figures.empty:
        return means
    return means.assign(micro_batches=figures.micro_batches, bubble_us=figures.bubble_ns / 1000)
