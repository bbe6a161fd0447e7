"""A window of 900 pixels, of which the file browser and the prompts leave the card about half."""

from tests.support.card import Card

CODE = "loss = (torch.ones(8, 8, requires_grad=True) @ torch.ones(8, 8)).cumsum(0).sum()"
CELL = f"%%npuprof\n{CODE}\nloss.backward()\n__import__('time').sleep(0.1)"


def test_the_code_of_lines_can_be_read(lab):
    lab.page.set_viewport_size({"width": 900, "height": 1000})
    lab.new_notebook("narrow-lines.ipynb", "%load_ext asc_notebook\nimport torch", CELL)
    lab.run_cell(0)
    lab.run_cell(1)
    lab.command("filebrowser:activate")
    card = Card(lab.page)
    card.tab("Lines")
    code = card.root.locator(".asc-line > .asc-code", has_text=CODE)
    assert card.root.bounding_box()["width"] < 560
    assert code.evaluate("code => code.scrollWidth <= code.clientWidth")
    # A character is 7 pixels wide.
    assert code.bounding_box()["width"] > 50 * 7
    headings = card.root.locator(".asc-line-head .asc-heat").all()
    figures = code.locator("..").locator(".asc-heat").all()
    assert [cell.bounding_box()["x"] for cell in figures] == [
        heading.bounding_box()["x"] for heading in headings
    ]
