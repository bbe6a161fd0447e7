from asc_notebook.analysis.timeline.lanes import Lanes
from tests.support.synthetic.language_model import LanguageModel
from tests.support.synthetic.layered import on_the_cpu, served

US = 1000


def layer_bars(profile):
    bars = profile.timeline().figure.select_one({"name": "bars"}).data
    rows = zip(bars["name"], bars["right"] - bars["left"], bars["color"], strict=True)
    return [row for row in rows if row[0].startswith("Layer")]


def test_layers_run_forward_and_backward_over_a_bare_tables_kernels(tmp_path):
    model = LanguageModel(layers=3)
    model.forward(64)
    model.backward(64)
    model.update()
    profile = model.load(tmp_path)
    forward, backward = ["Layer 0", "Layer 1", "Layer 2"], ["Layer 2", "Layer 1", "Layer 0"]
    names = [name for name, *_ in layer_bars(profile)]
    assert names == forward + [f"{name} backward" for name in backward]
    assert [lane.group for lane in Lanes(profile._data).lanes] == ["Layers", "Device"]


def test_a_slow_layer_has_its_ratio_and_a_colour_of_its_own(tmp_path):
    bars = layer_bars(served(tmp_path, extra_us={5: 90}))[:8]
    # Ten kernels of 10 µs have nine gaps of 1 µs between them.
    assert bars[4][:2] == ("Layer 4", 109 * US)
    assert bars[5][:2] == ("Layer 5 · 1.9× the usual", 199 * US)
    assert [color == bars[5][2] for *_, color in bars] == [n == 5 for n in range(8)]


def test_on_the_cpu_layers_lie_over_the_operators():
    profile = on_the_cpu([[100, 200, 300]])
    assert [lane.group for lane in Lanes(profile._data).lanes] == ["Layers", "Python"]
    assert [width for _, width, _ in layer_bars(profile)] == [100 * US, 200 * US, 300 * US]
