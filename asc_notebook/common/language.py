"""Which language people are addressed in. It is chosen once, when the first message is needed."""

import locale
import os
import re
import warnings
from collections.abc import Mapping

VARIABLE = "ASC_NOTEBOOK_LANG"
# Windows spells a locale's language out.
_NAMES = {"zh": "zh", "chinese": "zh", "en": "en", "english": "en"}


def _language_of(name: str) -> str | None:
    return _NAMES.get(re.split(r"[^a-z]", name.strip().lower())[0])


def chosen_language(environment: Mapping[str, str], system_locale: str = "") -> str:
    """`zh` or `en`, by our own variable, or else by the locale as GNU gettext reads it."""
    if asked := environment.get(VARIABLE):
        if language := _language_of(asked):
            return language
        # No language is known yet, so this one message is in both.
        warnings.warn(
            f"{VARIABLE} must be zh or en, so {asked!r} is ignored. "
            f"{VARIABLE} 只能是 zh 或 en，当前的值已忽略。",
            stacklevel=2,
        )
    names = (environment.get(name) for name in ("LC_ALL", "LC_MESSAGES", "LANG"))
    name = next(filter(None, names), system_locale)
    # Scripts set LC_ALL=C to get the same words everywhere, and that overrules the preferences.
    preferred = [] if name in ("C", "POSIX") else environment.get("LANGUAGE", "").split(":")
    return next(filter(None, map(_language_of, [*preferred, name])), "en")


LANGUAGE = chosen_language(os.environ, locale.setlocale(locale.LC_CTYPE))
# The language as HTML's `lang` names it, which decides the shapes of Chinese characters.
LANGUAGE_TAG = {"zh": "zh-CN", "en": "en"}[LANGUAGE]
