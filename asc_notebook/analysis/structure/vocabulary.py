"""What shapes tell of a language model's vocabulary."""

from asc_notebook.analysis.roofline.costs import matrix_shape
from asc_notebook.analysis.roofline.tensors import Tensors

# Few vocabularies in use are smaller, and a table of rotary angles is narrower.
LEAST_VOCABULARY, _LEAST_WIDTH = 8000, 256


def reads_vocabulary(inputs: Tensors) -> int:
    """Whether a gather's table is as large as an embedding's."""
    table = inputs[0].shape if inputs else ()
    return len(table) == 2 and table[0] >= LEAST_VOCABULARY and table[1] >= _LEAST_WIDTH


def widened_to(inputs: Tensors) -> int:
    """The width of a product's result, if that is wider than its input, however it is stored."""
    matrices = [matrix_shape(tensor) for tensor in inputs if len(tensor.shape) > 1]
    if len(matrices) < 2:
        return 0
    width = max(matrices[1][-2:])
    return min(width, 2**40) if width > matrices[0][-1] else 0
