"""The wheel in a new environment: first without torch, and then with it."""

import json

import pytest
from playwright.sync_api import expect

import asc_notebook as an
from asc_notebook.export.formats import PROFILE_SUFFIXES
from tests.release.content import KEPT
from tests.release.install import checks
from tests.release.install.environment import new_environment
from tests.release.synthetic import synthetic_capture
from tests.release.visit import visit_lab
from tests.support.card import Card

RECORDING = KEPT / an.__version__ / "cpu.npuprof"
SUFFIXES = (*PROFILE_SUFFIXES, ".npuprof")


@pytest.fixture(scope="module")
def installed(distributions, tmp_path_factory):
    with new_environment(tmp_path_factory.mktemp("wheel")) as environment:
        environment.install(f"{distributions[1]}[lab]")
        yield environment


@pytest.fixture(scope="module")
def job(installed):
    assert "torch" not in installed.installed(), "These come before torch is installed."
    for rank in (0, 1):
        synthetic_capture(installed.work / "job" / str(rank), rank)
    return installed.work / "job"


@pytest.fixture(scope="module")
def ready(installed):
    installed.install_torch()
    return installed


class TestWithoutTorch:
    def test_installing_brings_no_torch(self, installed):
        names = installed.installed()
        assert names["asc-notebook"] == an.__version__
        assert [name for name in names if "torch" in name] == []

    def test_the_extension_is_enabled(self, installed):
        checks.check_the_extension_is_enabled(installed)

    @pytest.mark.parametrize("source", ["job/0", RECORDING], ids=["capture", "recording"])
    def test_every_format_is_exported(self, installed, job, source, tmp_path):
        # A report's plain text names only the costliest rows.
        name = an.load(installed.work / source).top().name[0]
        files = {suffix: tmp_path / f"exported{suffix}" for suffix in SUFFIXES}
        installed.run("asc-notebook", "export", source, *files.values())
        saved = files.pop(".npuprof")
        assert name in an.load(saved).top().name.tolist()
        assert [suffix for suffix, file in files.items() if name not in file.read_text()] == []

    def test_the_commands_analyse(self, installed, job):
        def figures(*arguments):
            outcome = installed.attempt("asc-notebook", *arguments, "--json")
            assert outcome.returncode == 0, outcome.stderr
            return json.loads(outcome.stdout)

        assert an.__version__ in installed.run("asc-notebook", "--version")
        assert figures("summary", job / "0")["step_us"] == 920
        assert figures("top", job / "0")[1]["name"] == "MatMulV2"
        assert figures("advise", job / "0")[0]["saving_us"] > 0
        assert figures("cluster", job)["ranks"] == [0, 1]
        assert figures("compare", "--baseline", job / "0", "--current", job / "1")["passed"]
        assert figures("info")["versions"]["torch"] is None

    def test_the_command_that_records_says_what_is_missing(self, installed, job):
        (installed.work / "train.py").write_text("print('ran')")
        outcome = installed.attempt("asc-notebook", "run", "train.py")
        assert (outcome.returncode, outcome.stdout) == (2, "")
        assert outcome.stderr.startswith("asc-notebook: Recording needs PyTorch")

    def test_a_kernel_shows_captures_and_the_magics_say_what_is_missing(self, installed, job):
        with installed.kernel() as kernel:
            kernel.ok("%load_ext asc_notebook\nimport asc_notebook as an")
            (card,) = kernel.ok("display(an.load('job/0'))").displays
            assert "MatMulV2" in card["text/plain"]
            assert kernel.ok("%npuinfo").displays
            for magic in ("npuprof", "npumem", "npucheck", "npubench"):
                reply = kernel.run(f"%%{magic}\nprint('ran')")
                assert (reply.status, reply.stdout, reply.traceback) == ("error", "", "")
                assert "needs PyTorch, which is not installed" in reply.stderr


class TestWithTorch:
    def test_a_cell_is_profiled(self, ready):
        checks.check_a_cell_is_profiled(ready)

    def test_its_own_jupyterlab_draws_the_card(self, ready, tmp_path):
        def profile(lab):
            lab.new_notebook("first.ipynb", checks.SET_UP, checks.CELL)
            lab.run_cell(0)
            lab.run_cell(1)
            card = Card(lab.page)
            assert not card.pixels("#fff").all()
            card.tab("Operators")
            expect(card.rows().filter(has_text="aten::mm")).to_have_count(1)

        visit_lab(tmp_path, profile, python=ready.python)

    def test_uninstalling_takes_the_extension_too(self, ready):
        ready.run("pip", "uninstall", "--yes", "asc_notebook")
        assert "asc-notebook" not in ready.run("jupyter", "labextension", "list")
        assert not list(ready.prefix.glob("**/asc[-_]notebook*"))
