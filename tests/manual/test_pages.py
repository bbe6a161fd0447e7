"""The manual against the code."""

import re

import pytest

from asc_notebook import cli
from asc_notebook.analysis import rules
from asc_notebook.analysis.cluster import rules as cluster_rules
from asc_notebook.analysis.kernel import rules as kernel_rules
from asc_notebook.tables import kernel
from asc_notebook.tables.schema import TABLES
from tests.release.interface import LISTED, parse
from tests.support.requirements import ROOT

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]
READMES = [page for page in PAGES if page.name.startswith("README")]
KERNEL_TABLES = (kernel.LAUNCHES, kernel.CORES, kernel.INSTRUCTIONS, kernel.SOURCE_LINES)


def text_of(page):
    return (ROOT / "docs" / f"{page}.md").read_text()


@pytest.mark.parametrize("table", [*TABLES, *KERNEL_TABLES], ids=lambda table: table.name)
def test_every_column_is_documented_as_the_schema_declares_it(table):
    page = text_of("kernel-files" if table in KERNEL_TABLES else "tables")
    section = page.split(f"### {table.name}\n")[1].split("\n#")[0]
    documented = re.findall(r"^\| `(\w+)` \| (.*) \|$", section, re.MULTILINE)
    assert documented == [(column.name, column.meaning) for column in table.columns]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links_lead_somewhere():
    links = [
        (page.parent / file if file else page, anchor)
        for page in PAGES
        for file, anchor in re.findall(r"\]\(([^)#:]*)#?([^):]*)\)", page.read_text())
    ]
    assert links
    assert [file for file, _ in links if not file.exists()] == []
    assert [(file, at) for file, at in links if at and at not in anchors(file)] == []


@pytest.mark.parametrize("readme", READMES, ids=lambda readme: readme.name)
def test_a_readme_leads_to_every_page_and_notebook(readme):
    wanted = {*PAGES, *(ROOT / "notebooks").glob("*.ipynb")} - {readme}
    assert [file.name for file in wanted if f"{file.name})" not in readme.read_text()] == []


@pytest.mark.parametrize("readme", READMES, ids=lambda readme: readme.name)
def test_a_readme_repeats_the_measured_figures(readme):
    headlines = re.findall(r"\d\.\d+ ×", readme.read_text())
    assert headlines
    assert [figure for figure in headlines if f" {figure}" not in text_of("performance")] == []


def outline(readme):
    """What a translation keeps: the kind of each block, the code, the links and the figures."""
    text = re.sub(r" +# .*|\.zh-CN", "", readme.read_text())
    return (
        re.findall(r"^(?:#+ |- |\| )", text, re.MULTILINE),
        re.findall(r"```.*?```", text, re.DOTALL),
        sorted(re.findall(r"(?<!`)`([^`\n]+)`", text)),
        sorted(link.rpartition("/")[2] for link in re.findall(r"\]\((.*?)\)", text)),
        sorted(re.findall(r"\d+(?:\.\d+)+", text)),
    )


def test_the_chinese_readme_matches_the_english_one():
    english, chinese = map(outline, READMES)
    assert chinese == english


def test_the_reference_has_every_magic_command_and_option_and_no_other():
    listed = parse(LISTED.read_text())
    options = {
        entry.split()[0]
        for heading, entry in listed
        if re.fullmatch(r"Options of \w+|asc-notebook [\w-]+", heading)
    }
    reference = text_of("reference")
    documented = set(re.findall(r"[` ](--?[a-z][a-z\d-]*\w|-[a-z])(?=[` ])", reference))
    assert documented - {"--help", "--version"} == {
        o for o in options if not o.startswith("--plot-")
    }
    magics = [entry for heading, entry in listed if heading == "Magics"]
    assert [name for name in (*magics, *cli.command.commands) if f"`{name}" not in reference] == []


def test_each_file_that_a_page_names_exists():
    folders = "|".join(path.name for path in (ROOT / "asc_notebook").iterdir() if path.is_dir())
    named = re.findall(rf"`((?:{folders})/[\w/.]*)`", text_of("architecture"))
    assert len(named) > 20
    assert [name for name in named if not (ROOT / "asc_notebook" / name).exists()] == []


def test_every_patch_is_documented():
    patches = (ROOT / "asc_notebook" / "record" / "patches").glob("[!_]*.py")
    listed = re.findall(r"`record/patches/(\w+\.py)`", text_of("architecture"))
    assert {file.name for file in patches} == set(listed)


def test_every_rule_is_documented():
    for page, module in (("advice", rules), ("cluster", cluster_rules), ("kernels", kernel_rules)):
        assert [name for name in module.RULES if f"| `{name}` |" not in text_of(page)] == []
