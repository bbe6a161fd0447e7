"""Prints what the package finds in some captures, apart from its words.

`python -m tests.language.translated FOLDER [garbled]` first turns every message into nonsense.
"""

import codecs
import gettext
import json
import os
import re
import sys
from pathlib import Path

PROSE = ["title", "evidence", "fix", "message", "name", "operators"]


class Garbled(gettext.NullTranslations):
    def __init__(self):
        super().__init__()
        self._catalog = {}

    def gettext(self, message):
        parts = re.split(r"(\{[^{}]*\})", message)
        return "".join(part if part[:1] == "{" else codecs.encode(part, "rot13") for part in parts)

    def pgettext(self, context, message):
        return self.gettext(message)

    def ngettext(self, one, many, count):
        return self.gettext(many)


def figures(table):
    return table.drop(columns=PROSE, errors="ignore").to_csv()


def shape_of(value):
    """A saved output with its texts left out. Plots and tables of columns are long texts too."""
    if isinstance(value, dict):
        shaped = value.keys() - {"sources", "row_words"}
        return {key: shape_of(value[key]) for key in shaped}
    if isinstance(value, list):
        return [shape_of(part) for part in value]
    return "text" if isinstance(value, str) and value else value


def findings(folder):
    import asc_notebook as an
    from asc_notebook.views.core.view import MIME_TYPE

    def shown(result):
        return shape_of(result._repr_mimebundle_()[MIME_TYPE])

    profiles = {path.name: an.load(path) for path in sorted(folder.glob("profiles/*"))}
    for name, profile in profiles.items():
        comparison = an.compare(profiles["text"], profile)
        tables = (profile.advice(), profile.problems, profile.roofline(), profile.top("line"))
        yield name, [*map(figures, (*tables, comparison.table, comparison.problems))]
        yield f"{name}, shown", [shown(profile), shown(comparison), comparison.verdict]
    cluster = an.load_cluster(folder / "job")
    yield "job", [figures(cluster.advice()), figures(cluster.problems), shown(cluster)]
    yield "words", repr(profiles["text"].timeline())


if __name__ == "__main__":
    if "garbled" in sys.argv[2:]:
        os.environ["ASC_NOTEBOOK_LANG"] = "zh"
        usual = gettext.translation
        gettext.translation = lambda domain, *more, **options: (
            Garbled() if domain == "asc_notebook" else usual(domain, *more, **options)
        )
    print(json.dumps(dict(findings(Path(sys.argv[1])))))
