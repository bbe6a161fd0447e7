"""How far two models differ, module by module."""

from asc_notebook.tables.schema import INTEGER, REAL, TEXT, Column, Table

LAYERS = Table(
    "layers",
    "a call of a module, by its output that differs most",
    (
        Column("module", TEXT, "Its path in the model"),
        Column("type", TEXT, "Its class"),
        Column("call", INTEGER, "Which call of that module, counted from 1"),
        Column("shape", TEXT, "Shape of the output"),
        Column("dtype", TEXT, "Its element type in the model"),
        Column("cosine", REAL, "Cosine similarity with the reference"),
        Column("max_abs_error", REAL, "Largest absolute difference"),
        Column("mean_abs_error", REAL, "Mean absolute difference"),
        Column("relative_error", REAL, "Norm of the difference over the norm of the reference"),
        Column("within_tolerance", "bool", "Whether the relative error is at most the tolerance"),
        Column("note", TEXT, "Why the outputs cannot be compared"),
    ),
)
