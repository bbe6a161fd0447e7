"""The layouts of `npu-smi info` that tests/hardware has only real samples of."""

import pytest

import asc_notebook as an
from tests.hardware.machine import StandInSmi
from tests.support.synthetic.job import MIB

TRAINING_CARD = """\
| NPU   Name   | Health        | Power(W)    Temp(C)           Hugepages-Usage(page)|
| Chip         | Bus-Id        | AICore(%)   Memory-Usage(MB)  HBM-Usage(MB)        |
+==============+===============+====================================================+
| 4     910B4  | OK            | 120.5       50                0    / 0             |
| 0            | 0000:0A:00.0  | 25          1000 / 15000      8000 / 32000         |
"""
INFERENCE_CARD = """\
| NPU     Name      | Health          | Power(W)          Temp(C)              |
| Chip    Device    | Bus-Id          | AICore(%)         Memory-Usage(MB)     |
+===================+=================+========================================+
| 4       310       | OK              | 120.5             50                   |
| 0       0         | 0000:0A:00.0    | 25                8000 / 32000         |
"""
MAPPING = """\
NPU ID     Chip ID     Chip Logic ID     Chip Name
4          0           2                 Ascend
4          1           -                 Mcu
"""


@pytest.mark.parametrize(("text", "name"), [(TRAINING_CARD, "910B4"), (INFERENCE_CARD, "310")])
def test_a_card_with_or_without_hbm(tmp_path, monkeypatch, text, name):
    smi = StandInSmi(tmp_path)
    smi.prints(text)
    smi.prints(MAPPING, "-m")
    monkeypatch.setenv("PATH", smi.path)
    monkeypatch.delenv("ASCEND_RT_VISIBLE_DEVICES", raising=False)
    (chip,) = an.devices().itertuples()
    assert (chip.npu, chip.chip, chip.device, chip.name) == (4, 0, 2, name)
    assert (chip.power_w, chip.temperature_c, chip.utilization) == (120.5, 50, 0.25)
    assert (chip.memory_used_bytes, chip.memory_total_bytes) == (8000 * MIB, 32000 * MIB)
