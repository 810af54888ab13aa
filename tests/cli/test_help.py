import re

import pytest
import typer
from typer.testing import CliRunner

from preflight.cli.app import build


def page(*words):
    return CliRunner().invoke(build(), [*words, "--help"], prog_name="preflight").output


def sections(text):
    found = re.findall(r"^(\S.*):\n((?:  .*\n)+)", text, re.MULTILINE)
    return {title: re.findall(r"^  (?:-\w, )?(\S+)", body, re.MULTILINE) for title, body in found}


def test_the_flags_of_a_scan_stand_by_topic_with_the_common_first():
    topics = sections(page("scan"))
    assert list(topics)[:3] == ["Arguments", "Common options", "Finding images and labels"]
    assert {"--output", "--no-env", "--strict"} <= set(topics["Common options"])
    assert "--series" in topics["DICOM"] and "--soak" in topics["The machine"]
    assert max(map(len, topics.values())) <= 12


@pytest.mark.parametrize("name", ["scan", "fix", "env", "loader", "rehearse", "diagnose", "init", "demo"])
def test_each_flag_is_listed_once_and_without_the_parsers_notation(name):
    text = page(name)
    command = typer.main.get_command(build()).commands[name]
    flags = [max(p.opts, key=len) for p in command.params if p.param_type_name == "option" and not p.hidden]
    listed = [flag for names in sections(text).values() for flag in names if flag.startswith("--")]
    assert sorted(listed) == sorted([*flags, "--help"])
    assert not re.search(r"<\w\S*>|x[<>]=|\[\[|\[\]|\{[A-Z]", text)


def test_a_commands_own_flag_is_common_though_a_shared_one_has_its_name():
    assert "--workers" in sections(page("loader"))["Common options"]
    assert "--workers" in sections(page("scan"))["Reading files"]


def test_commands_stand_by_topic_with_their_whole_sentence():
    text = page()
    assert sections(text)["Check the data"] == ["scan", "fix"]
    assert "Commands" not in sections(text), "give the new command a topic"
    assert not re.search(r"\w\.\.\.$", text + page("nnunet"), re.MULTILINE)


def test_a_spelling_that_goes_to_nnunet_is_not_offered_as_ours():
    text = page("nnunet", "predict")
    assert "\n  --output FILE" in text and "\n  -v  " in text
