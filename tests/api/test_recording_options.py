"""Each recording option is declared once, and every front end follows the declaration."""

import inspect
from pathlib import Path

import pytest

import asc_notebook as an
from asc_notebook.api.recording.options import recording_options
from asc_notebook.cli import config
from asc_notebook.cli.commands.run import run
from asc_notebook.magics.npuprof import _PARSER, ProfileMagics
from asc_notebook.record.options import OPTIONS, RecordOptions

TYPED = (
    "--device cpu --max-ops 9 --level 2 --metrics l2cache --l2-cache --gc --no-shapes --no-memory "
    "--include numpy --include pandas --graph --save a.npuprof --force --keep-raw raw --steps 4"
)


def from_magic(line):
    return recording_options(vars(_PARSER.parse_cell_line(line, {})))


def from_command(line):
    return recording_options(run.make_context("run", line.split()).params)


def test_profile_has_each_option_that_a_block_can_follow_with_its_default():
    keywords = inspect.signature(an.profile).parameters
    assert {name: keyword.default for name, keyword in keywords.items()} == {
        name: option.default for name, option in OPTIONS.items() if name not in ("repeat", "warmup")
    }


@pytest.mark.parametrize("parsed", [from_magic, from_command])
def test_flags_mean_what_the_keywords_do(parsed):
    assert parsed("") == an.profile()._options == RecordOptions()
    assert parsed("--no-lines --warmup 3") == RecordOptions(lines=False, warmup=3)
    options = parsed(TYPED)
    assert (options.metrics, options.keep_raw) == ("L2Cache", Path("raw").absolute())
    recording = an.profile(
        device="cpu",
        steps=4,
        max_ops=9,
        level=2,
        metrics="L2CACHE",
        l2_cache=True,
        gc=True,
        shapes=False,
        memory=False,
        include=["numpy", "pandas"],
        graph=True,
        save="a.npuprof",
        overwrite=True,
        keep_raw="raw",
    )
    assert options == recording._options


def test_the_manual_of_the_magic_has_every_option():
    manual = " ".join(ProfileMagics.npuprof.__doc__.split())
    for option in OPTIONS.values():
        assert f" {option.flag} " in manual
        assert option.help in manual


def test_keys_of_the_file_set_their_options(tmp_path):
    (tmp_path / "c.yaml").write_text(
        "profiling: {num_iterations: 7, warmup_iterations: 1}\noutput:"
    )
    flags = config.read_config(tmp_path / "c.yaml").as_flags()
    assert recording_options(flags) == RecordOptions(steps=7, warmup=1)
