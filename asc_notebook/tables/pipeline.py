"""The forward and backward passes of a pipeline's stages."""

from asc_notebook.tables.schema import INTEGER, OPTIONAL, TEXT, Column, Table

# The passes as one rank recorded them.
RECORDED_PASSES = Table(
    "passes",
    "one micro-batch's way forward or backward through a rank's part of the model",
    Column("step", OPTIONAL, "Id of its step"),
    Column("micro_batch", OPTIONAL, "From 0 in each step; NA unless the schedule's ranges tell"),
    Column("phase", TEXT, "`forward` or `backward`"),
    Column("start_ns", INTEGER, "Start of its first kernel"),
    Column("duration_ns", INTEGER, "From there to the end of its last"),
    Column("compute_ns", INTEGER, "The summed duration of its kernels"),
    Column("has_embedding", "bool", "Whether it looks up tokens, as the model's first part does"),
    Column("has_loss", "bool", "Whether it computes the loss, as the model's last part does"),
)
PASSES = Table(
    "passes", RECORDED_PASSES.row, Column("rank", INTEGER, "Global rank"), *RECORDED_PASSES.columns
)
