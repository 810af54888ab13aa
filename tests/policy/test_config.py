import codecs
from pathlib import Path

import pytest

from preflight import Severity, UsageError
from preflight.model.settings import Settings, Waiver
from preflight.policy.config import find_config, read_config
from tests.support.policy import write

FROZEN = Path(__file__).parent / "frozen" / "preflight-0.1.toml"
TEXT = FROZEN.read_text(encoding="utf-8")


def read(tmp_path, content, name="preflight.toml"):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_config(tmp_path / name)


def test_the_first_release_s_config_keeps_its_meaning():
    settings = read_config(FROZEN)
    assert settings.strict
    assert (settings.select, settings.ignore) == (("file", "label-"), ("label-empty",))
    assert settings.exclude == ("scratch/", "*_old.nii.gz")
    assert settings.baseline == str(FROZEN.parent / "baseline-1.json")
    assert settings.severity == {"file-truncated": Severity.WARNING}
    assert settings.options == {"acme-thick-slices": {"max-mm": 3}}
    assert settings.waivers == (
        Waiver(check="label", path=("labelsTr/case_007.nii.gz",), reason="Contrôle sain."),
        Waiver(check="file-truncated", reason="Being copied again."),
    )
    assert settings.dataset.class_names == {0: "background", 1: "liver", 2: "tumour"}
    assert (settings.dataset.shape, settings.dataset.image_key) == ((256, 256, "*"), "image")


SAVED = {
    "bom": codecs.BOM_UTF8 + TEXT.encode(),
    "two boms": 2 * codecs.BOM_UTF8 + TEXT.encode(),
    "crlf": TEXT.replace("\n", "\r\n"),
    "cr": TEXT.replace("\n", "\r"),
    "utf-16 crlf": TEXT.replace("\n", "\r\n").encode("utf-16"),
    "utf-16 big-endian": codecs.BOM_UTF16_BE + TEXT.encode("utf-16-be"),
    "utf-16 unmarked": TEXT.encode("utf-16-le"),
    "utf-32": TEXT.encode("utf-32"),
    "windows-1252": TEXT.encode("cp1252"),
    "indented": TEXT.replace("\n", " \t\n\n  "),
    "no-break spaces": TEXT.replace(" = ", "\xa0=\xa0"),
    "spaces in values": TEXT.replace('"label-empty"', '" label-empty "').replace('"patterns"', '"patterns "'),
    "capital severity": TEXT.replace('"warning"', '"Warning"'),
    "lone string": TEXT.replace('["label-empty"]', '"label-empty"'),
    "padded with zeros": TEXT + "\0" * 4096,
    "end-of-file mark": TEXT + "\x1a",
}


@pytest.mark.parametrize("form", SAVED)
def test_a_config_reads_the_same_however_it_was_saved(tmp_path, form):
    assert read(tmp_path, SAVED[form]) == read(tmp_path, TEXT)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
def test_an_empty_config_opens(tmp_path, encoding):
    assert read(tmp_path, "".encode(encoding)) == Settings()


def test_a_no_break_space_between_quotes_is_kept(tmp_path):
    assert read(tmp_path, "exclude\xa0= ['old\xa0scans',\xa0\"a\xa0b\"]").exclude == ("old\xa0scans", "a\xa0b")


@pytest.mark.parametrize("name", ["pyproject.toml", "preflight.toml"])
def test_the_tool_table_is_read_from_either_file(tmp_path, name):
    assert read(tmp_path, "[tool.preflight]\nstrict = true", name) == Settings(strict=True)


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("selct = []", "no key 'selct'. Did you mean 'select'?"),
        ("[dataset]\nlabel_key = 'x'", "no key 'dataset.label_key'. Did you mean 'label-key'?"),
        ("[dataset]\nstrict = true", "Move it above the first [table] line"),
        ("label-key = 'x'", "Move it under [dataset]"),
        ("[[waivers]]\ncheck = 'a'\npaths = ['b']\nreason = 'c'", "Did you mean 'path'?"),
        ("[[waivers]]\ncheck = 'a'\nreason = ' '", "waiver 1 has no reason"),
        ("[[waivers]]\ncheck = 'a'\npath = []\nreason = 'c'", "empty path list"),
        ("[severity]\na = 'warn'", "Did you mean 'warning'?"),
        ("[severity]\na = 'off'", "list it under `ignore`"),
        ("strict = 'yes'", "strict: Expected `bool`, got `str`"),
        ("options = 3", "options: Expected `table`"),
        ("waivers = [3]", "waivers[0]: Expected `table`"),
        ("[dataset]\ndtype = 'flaot32'", "Did you mean 'float32'?"),
        ("plugins = ['evil.py']", "A config file cannot load code"),
        ("strict = true\nselect = [", "not valid TOML"),
        ("select = [\u201cfile\u201d]", "curly quotes"),
        ("```toml\nstrict = true\n```", "Markdown code fence"),
        ('exclude = ["images\\old"]', "forward slashes"),
        ('exclude = ["images\\train"]', "control character"),
        pytest.param("a = " + "[" * 5000, "", id="nested"),
        (b"\x81\x8d\xff", "not text"),
    ],
)
def test_a_mistake_is_named_with_its_file(tmp_path, text, complaint):
    with pytest.raises(UsageError, match=r"preflight\.toml") as raised:
        read(tmp_path, text)
    assert complaint in str(raised.value)


def test_a_config_that_is_missing_or_has_no_table_is_refused(tmp_path):
    with pytest.raises(UsageError, match="cannot read the config"):
        read_config(tmp_path / "none.toml")
    with pytest.raises(UsageError, match=r"no \[tool.preflight\] table"):
        read(tmp_path, "[project]\nname = 'x'", "pyproject.toml")


def test_configs_are_looked_for_in_the_documented_order(tmp_path, monkeypatch):
    dataset, here = tmp_path / "store" / "data", tmp_path / "project" / "src"
    order = [
        write(dataset / "preflight.toml", ""),
        write(dataset.parent / "preflight.toml", ""),
        write(here / "preflight.toml", ""),
        write(here / "pyproject.toml", "[tool.preflight]"),
        write(here.parent / "pyproject.toml", "[tool]\npreflight.strict = true"),
    ]
    monkeypatch.chdir(here)
    assert find_config(write(dataset / "datalist.json", "{}")) == order[0]
    assert find_config(None) == order[2]
    for config in order:
        assert find_config(dataset) == config
        config.unlink()


@pytest.mark.parametrize("other", ["[project]\ndependencies = ['medpreflight']", "broken = [ # medpreflight"])
def test_a_pyproject_without_our_table_is_passed_over(tmp_path, monkeypatch, other):
    monkeypatch.chdir(write(tmp_path / "src" / "pyproject.toml", other).parent)
    ours = write(tmp_path / "preflight.toml", "")
    assert find_config(None) == ours


def test_a_broken_pyproject_with_our_table_is_not_passed_over(tmp_path):
    project = write(tmp_path / "pyproject.toml", "[tool.preflight]\nstrict = ")
    assert find_config(tmp_path) == project
