"""Which language is spoken, and how its sentences are joined."""

import pytest

from asc_notebook.common.language import chosen_language
from asc_notebook.common.messages import prose


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ("", "en"),
        ("ASC_NOTEBOOK_LANG=zh LANG=en_US.UTF-8", "zh"),
        ("ASC_NOTEBOOK_LANG=zh-CN LC_ALL=C", "zh"),
        ("ASC_NOTEBOOK_LANG=ZH_cn.utf8", "zh"),
        ("ASC_NOTEBOOK_LANG=en LANG=zh_CN.UTF-8", "en"),
        ("ASC_NOTEBOOK_LANG= LANG=zh_CN.GBK", "zh"),
        ("LANG=zh_TW.UTF-8", "zh"),
        ("LANG=de_DE.UTF-8", "en"),
        ("LANG=zh_CN.UTF-8 LC_MESSAGES=en_GB", "en"),
        ("LANG=en_US LC_MESSAGES=en_GB LC_ALL=zh_CN", "zh"),
        ("LANG=en_US.UTF-8 LANGUAGE=de:zh_CN:en", "zh"),
        ("LANG=zh_CN.UTF-8 LANGUAGE=en:zh", "en"),
        ("LC_ALL=C LANGUAGE=zh_CN", "en"),
    ],
)
def test_our_variable_chooses_and_else_the_locale(settings, expected):
    assert chosen_language(dict(pair.split("=") for pair in settings.split())) == expected


def test_windows_has_a_locale_without_variables():
    assert chosen_language({}, "Chinese (Simplified)_China.936") == "zh"


def test_an_unknown_language_is_named_and_the_locale_chooses():
    with pytest.warns(UserWarning, match="must be zh or en, so 'cn' is ignored"):
        assert chosen_language({"ASC_NOTEBOOK_LANG": "cn", "LANG": "zh_CN"}) == "zh"


def test_chinese_sentences_have_no_space_between_them():
    assert (
        prose("设备空闲。", None, "Run it again.", "", "再试一次。")
        == "设备空闲。Run it again. 再试一次。"
    )
    assert prose() == ""
