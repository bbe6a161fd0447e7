import pytest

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
