from functools import cache, partial

import pytest

import asc_notebook as an
from tests.support.synthetic.paper_job import paper_job
from tests.support.synthetic.writers import ascend, kineto

WRITERS = {
    "text": ascend.torch_npu_text,
    "text at level 0": partial(ascend.torch_npu_text, level=0),
    "text without the queue": partial(ascend.torch_npu_text, queue=False),
    "tables": ascend.torch_npu_tables,
    "database": ascend.torch_npu_database,
    "database without the queue": partial(ascend.torch_npu_database, queue=False),
    "msprof": ascend.msprof_text,
    "msprof's database": ascend.msprof_database,
    "msprof of 2023": ascend.msprof_2023,
    "cpu": kineto.cpu_trace,
    "cuda": kineto.cuda_trace,
    "cuda of 2021": kineto.cuda_trace_of_2021,
}


@pytest.fixture(scope="session")
def written(tmp_path_factory):
    """Writes rank 0 of the paper job in one of WRITERS' formats, once. Do not change the files."""
    return cache(lambda form: WRITERS[form](tmp_path_factory.mktemp("paper"), paper_job()))


@pytest.fixture(scope="session")
def loaded(written):
    """Loads what `written` wrote, once. Do not change the result."""
    return cache(lambda form: an.load(written(form)))
