"""docs/diagnostics.md has each code, and its programs give the messages that it shows."""

import re
from pathlib import Path

import pytest
from checks.marks import ALL_WARNINGS, checked
from choreo.tools.commands.statistics import statistics

from choreo_dialect.diagnostics import ERROR_CODES, WARNING_CODES

PAGE = (Path(__file__).parents[2] / "docs" / "diagnostics.md").read_text()
SECTIONS = dict(re.findall(r"^### `([a-z-]+)`(.*?)(?=^##)", PAGE, re.M | re.S))


def block(text, language):
    (found,) = re.findall(rf"^```{language}\n(.*?)^```$", text, re.M | re.S)
    return found


def reported(section, sign):
    lines = block(section, "diff").splitlines(keepends=True)
    source = "".join(line[1:] for line in lines if line[0] in (" ", sign))
    capacity = re.search(r"--local-bytes=(\d+)", section)
    options = ALL_WARNINGS._replace(local_bytes=int(capacity[1]) if capacity else 0)
    return checked(source, options, name="a.co").diagnostics


def messages(section):
    return "".join(re.findall(r"^a\.co:.*\n", reported(section, "-").render(), re.M))


def test_every_code_of_the_language_has_a_section():
    assert set(SECTIONS) == {*ERROR_CODES, *WARNING_CODES} - {"invalid-ir"}


@pytest.mark.parametrize("code", SECTIONS)
def test_the_wrong_program_gives_the_message_and_the_fix_none(code):
    section = SECTIONS[code]
    severity = "warning" if section.startswith(" (warning") else "error"
    assert {(d.severity, d.code) for d in reported(section, "-").reported} == {(severity, code)}
    assert messages(section) == block(section, "text")
    assert reported(section, "+").reported == []


def test_the_statistics_are_as_shown():
    module = checked(block(PAGE, "cpp"), name="gather.co").module
    assert f"$ choreo check --stats gather.co\n{statistics(module)}" == block(PAGE, "console")
