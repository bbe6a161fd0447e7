import pytest

from asc_notebook.analysis.redaction import redactor as redaction
from asc_notebook.analysis.redaction.redactor import Redactor


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("apollo holds no capture.", "redacted holds no capture."),
        ("There is no device data here.", "There is no device data here."),
        ("文件夹 apollo 中没有记录。", "文件夹 redacted 中没有记录。"),
        ("没有记录：apollo。", "没有记录：redacted。"),
        ("无法读取：/mnt/secret/trace.json", "无法读取：…/trace.json"),
        ("没有记录：/home/alice。用户：alice", "没有记录：…/redacted。用户：redacted"),
    ],
)
def test_a_message_is_redacted_in_any_language(message, expected):
    redactor = Redactor("", [], [message], ["/data/apollo"])
    assert redactor.text(message) == expected


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("请重新复制性能数据。", "请重新复制性能数据。"),
        ("数据 中没有记录。", "redacted 中没有记录。"),
        ("警告：trace 被截断，见 实验。", "警告：trace 被截断，见 redacted。"),
        (
            "请指定：/a/b/x.json、/c/d/y.json。耗时 1 ms/step",
            "请指定：…/x.json、…/y.json。耗时 1 ms/step",
        ),
    ],
)
def test_a_folder_is_not_found_inside_a_chinese_sentence(message, expected, monkeypatch):
    monkeypatch.setattr(redaction, "LANGUAGE", "zh")
    monkeypatch.setattr(redaction, "_our_words", redaction._our_words.__wrapped__)
    assert Redactor("", [], [message], ["/实验/数据/trace"]).text(message) == expected
