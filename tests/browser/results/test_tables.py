"""A result's tables open and sort."""

import pytest
from playwright.sync_api import expect

import asc_notebook as an
from asc_notebook.export.html.page import write_page
from tests.support.synthetic.timelines import Timeline

# Op0 to Op69 take 30 µs to 2.1 ms. The even ones get a fifth slower, the odd ones a fifth faster.
NAMES = [f"Op{number}" for number in range(70)]


def capture(folder, durations_us):
    timeline, start = Timeline(folder, step_us=sum(durations_us)), 0
    for number, duration in enumerate(durations_us):
        timeline.kernel(f"Op{number}", start, duration)
        start += duration
    return timeline.write()


@pytest.fixture
def sides(tmp_path):
    before = [30 * (number + 1) for number in range(70)]
    after = [time * (4 if number % 2 else 6) // 5 for number, time in enumerate(before)]
    return capture(tmp_path / "before", before), capture(tmp_path / "after", after)


def check_it_opens_and_sorts(page):
    table = page.locator(".asc-card .asc-table", has_text="Op69")
    names = table.locator("tbody td:first-child").filter(has_text="Op")
    expect(names).to_have_count(8)
    table.get_by_role("button", name="(62 more)").click()
    expect(names).to_have_count(70)
    expect(table.locator("tr", has_text="Op0").locator("td").nth(1)).to_have_text("30.0 µs")
    table.get_by_role("button", name="Show fewer").click()
    expect(names).to_have_count(8)

    # Sorting takes in the folded rows, and 990 µs is less than 1.02 ms.
    table.get_by_role("button", name="Baseline").click()
    expect(names).to_have_text(NAMES[::-1])
    page.keyboard.press("Enter")
    expect(names).to_have_text(NAMES)
    expect(table.locator("th[aria-sort=ascending]")).to_have_text("Baseline")
    page.keyboard.press("Tab")
    page.keyboard.press("Tab")
    page.keyboard.press("Space")
    expect(names).to_have_text(NAMES[68::-2] + NAMES[1::2])


def test_an_exported_comparison_opens_and_sorts(offline_page, sides, tmp_path):
    offline_page.goto(an.compare(*sides).export(tmp_path / "change.html").as_uri())
    check_it_opens_and_sorts(offline_page)
    expect(offline_page.locator(".asc-card")).not_to_contain_text("left out, also")


def test_so_does_one_in_a_notebook(lab, sides):
    cell = f"import asc_notebook as an\nan.compare(*{[str(side) for side in sides]})"
    lab.new_notebook("tables.ipynb", cell)
    lab.run_cell(0)
    check_it_opens_and_sorts(lab.page)


def test_an_opened_table_says_what_it_still_leaves_out(offline_page, tmp_path):
    times = range(1, 1101)
    sides = capture(tmp_path / "a", times), capture(tmp_path / "b", [2 * time for time in times])
    offline_page.goto(an.compare(*sides).export(tmp_path / "change.html").as_uri())
    offline_page.get_by_role("button", name="(1,092 more)").click()
    expect(offline_page.locator(".asc-card")).to_contain_text("holds 1,008 of the 1,100 rows")


def test_the_sum_of_an_old_output_is_not_sorted_as_a_row(offline_page, tmp_path):
    rows = [["small", "900 KiB"], ["large", "2.00 MiB"], ["(5 more)", "1.00 MiB"]]
    panel = {"kind": "table", "title": "", "note": "", "rows": rows}
    panel |= {"columns": ["Holder", "Size"], "figures": [False, True]}
    top = {"heading": "", "verdict": "", "notices": [], "split": [], "facts": [], "findings": []}
    with (tmp_path / "old.html").open("wb") as file:
        write_page({"version": 1, "overview": top, "tabbed": False, "panels": [panel]}, "", file)
    offline_page.goto((tmp_path / "old.html").as_uri())
    offline_page.get_by_role("button", name="Size").click()
    expect(offline_page.locator("td:first-child")).to_have_text(["large", "small", "(5 more)"])
    expect(offline_page.locator(".asc-card")).to_contain_text("holds 2 of the 7 rows")
