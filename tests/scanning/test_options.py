"""The command and `preflight.scan` take the same calls, refuse the same calls, and give the same report."""

import sys

import pytest

import preflight
from preflight import UsageError
from preflight.model.dataset_settings import DatasetSettings
from preflight.scanning import options
from tests.support.phantoms import hdf5_dataset
from tests.support.policy import truncate, write
from tests.support.running import json_report, run_cli

PLUGIN = """
    from preflight import Finding, case_check

    @case_check("x-every-case")
    def every_case(case):
        yield Finding("Seen.", fix="None.")
"""


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    dataset = hdf5_dataset(tmp_path_factory.mktemp("made"), cases=3).rename(home / "data")
    truncate(sorted(dataset.rglob("*.h5"))[0])
    write(home / "team.toml", "strict = true\n[dataset]\nclasses = 3\nrank = 2")
    write(home / "plugin.py", PLUGIN)
    return home


@pytest.fixture
def at_home(home, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(home))


@pytest.mark.parametrize(
    ("flags", "arguments", "found"),
    [
        (
            "--config ~/team.toml --no-strict --classes 0,1 --shape 5x5x* --plugin ~/plugin.py --ignore file",
            {
                "config": "~/team.toml",
                "strict": False,
                "dataset": {"classes": [0, 1], "shape": "5x5x*"},
                "plugins": "~/plugin.py",
                "ignore": "file",
            },
            {"label-undeclared", "x-every-case"},
        ),
        (
            "--no-config --select file,label --label-key label --workers 1 --no-cache",
            {"config": False, "select": ["file", "label"], "dataset": {"label_key": "label"}, "workers": 1},
            {"file-truncated"},
        ),
    ],
)
def test_both_give_the_same_report(at_home, flags, arguments, found):
    by_command = json_report("scan", "~/data", "--no-env", *flags.split())
    by_function = preflight.scan("~/data", env=False, **arguments).to_dict()
    assert {**by_command, "seconds": 0} == {**by_function, "seconds": 0}
    assert found <= {finding["check"] for finding in by_function["findings"]}


def test_both_take_the_folder_of_an_environment(home, bare_python):
    folder = bare_python.parents[1]
    reports = (
        json_report("scan", home / "data", "--python", folder),
        preflight.scan(home / "data", python=folder).to_dict(),
    )
    assert [report["facts"]["environment"]["python"] for report in reports] == [str(bare_python)] * 2


@pytest.mark.parametrize(
    ("words", "arguments"),
    [
        ([""], {"path": ""}),
        (["~/data", "--config", ""], {"config": ""}),
        (["~/data", "--python", "no-such-python"], {"python": "no-such-python"}),
        (["~/data", "--workers", "0"], {"workers": 0}),
        (["~/data", "--no-env", "--require-gpu"], {"env": False, "require_gpu": True}),
        (["~/data", "--classes", "liver"], {"dataset": {"classes": "liver"}}),
        (["~/data", "--labels", "a/*"], {"dataset": {"labels": "a/*"}}),
    ],
)
def test_both_refuse_a_wrong_call_in_the_same_words(at_home, words, arguments):
    with pytest.raises(UsageError) as raised:
        preflight.scan(**{"path": "~/data", **arguments})
    run = run_cli("scan", *words)
    assert (run.returncode, run.stdout, run.stderr) == (2, "", f"preflight: {raised.value}\n")


def test_the_home_folder_is_expanded_in_settings_and_exclusions(at_home, home):
    settings = options.dataset_settings({"splits": ["~/train.txt"], "base_dir": "~/data"}, DatasetSettings())
    assert (settings.splits, settings.base_dir) == ((f"{home}/train.txt",), f"{home}/data")
    damaged = sorted((home / "data").rglob("*.h5"))[0].relative_to(home).as_posix()
    assert preflight.scan("~/data", env=False, select="file", exclude=f"~/{damaged}")


def test_a_file_whose_name_is_a_tilde_is_not_the_home_folder(at_home, tmp_path):
    (tmp_path / "~").mkdir()
    assert options.as_path("~").samefile(tmp_path / "~")


def test_the_active_environment_trains_only_where_ours_has_no_torch(bare_python, monkeypatch):
    monkeypatch.delenv("VIRTUAL_ENV", raising=False)
    monkeypatch.setenv("CONDA_PREFIX", str(bare_python.parents[1]))
    assert options.training_python(None) == sys.executable
    monkeypatch.setattr(options, "find_spec", lambda name: None)
    monkeypatch.delitem(sys.modules, "torch", raising=False)
    assert options.training_python(None) == str(bare_python)


def test_the_interpreter_of_a_cluster_need_not_exist_here():
    assert options.probe_options("/nodes/only/python", remote=True).python == "/nodes/only/python"


@pytest.mark.parametrize(
    ("text", "classes"),
    [("3", [0, 1, 2]), ("1, 2,4", [0, 1, 2, 4]), ("liver=1, tumour=2", [0, 1, 2]), ({"liver": 2}, [0, 2])],
)
def test_classes_as_text_or_as_in_the_table(text, classes):
    assert list(options.dataset_settings({"classes": text}, DatasetSettings()).class_names) == classes


def test_patterns_replace_a_configured_layout():
    assert options.dataset_settings({"images": ["a/*"]}, DatasetSettings(layout="nnunet")).layout is None


def test_given_keys_lie_over_the_config_as_they_were_typed():
    given = {"shape": "512x512x*", "label-key": "gt", "patient": r"(\w+) ", "rank": None}
    settings = options.dataset_settings(given, DatasetSettings(label_key="seg", image_key="ct", rank=3))
    assert settings == DatasetSettings(shape=(512, 512, "*"), label_key="gt", image_key="ct", patient=r"(\w+) ")


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"classes": "liver"}, "--classes cannot be 'liver'"),
        ({"classes": "1"}, "must be 2 to"),
        ({"shape": "big"}, "--shape cannot be"),
        ({"patch_size": "0,4"}, "must be positive"),
        ({"label_kind": "boxes"}, "--label-kind cannot be"),
        ({"label_key": 3}, "it takes text"),
        ({"lable_key": "mask"}, "Did you mean 'label-key'"),
        ({"patient": "(a"}, "no regular expression"),
        ({"dtype": "float"}, "Did you mean"),
        ({"images": ["a/*"], "layout": "nnunet"}, "a layout of their own"),
        ({"labels": ["a/*"]}, "needs one for images"),
        ("label_key=mask", "takes a dict"),
    ],
)
def test_wrong_dataset_settings(given, words):
    with pytest.raises(UsageError, match=words):
        options.dataset_settings(given, DatasetSettings())
