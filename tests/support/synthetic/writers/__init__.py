"""Write a `Job` as each profiler would. Layouts, column names and units are the vendors'.

Nothing here imports asc_notebook, so that a reader's mistake cannot be repeated in its input.
"""
