"""The forms in which an error reaches a log, and the frame that is the user's."""

import io

import pytest
from rich.console import Console

from preflight.logs.reader import explain, read_log
from preflight.logs.table import known_fix
from tests.support.logs import diagnosed, log_of

NOTEBOOK = """\
---------------------------------------------------------------------------
AssertionError                            Traceback (most recent call last)
{cell}
      6 print("CUDA out of memory")
----> 7 check(mask)
      8 done()

{library}
     11 def check(mask):
---> 12     assert mask.any()
     13     raise OSError("No space left on device")

AssertionError: """
INSTALLED = "/env/lib/python3.10/site-packages/tools/masks.py"


@pytest.mark.parametrize("indent", ["\n ", "\n"])
@pytest.mark.parametrize(
    ("cell", "library", "own"),
    [
        ("Cell In[3], line 7", f"File {INSTALLED}:12, in check(mask)", "Cell In[3]:7"),
        ("Input In [3], in <cell line: 7>()", f"File {INSTALLED}:12, in check(mask)", "Input In [3]:7"),
        ("/tmp/ipykernel_9/34.py in <module>", f"{INSTALLED} in check(mask)", "/tmp/ipykernel_9/34.py:7 in <module>"),
        ("[<ipython-input-3-7a>](#) in run()", f"[{INSTALLED}](#) in check(mask)", "<ipython-input-3-7a>:7 in run"),
    ],
)
def test_a_notebooks_traceback(cell, library, own, indent):
    event = explain(NOTEBOOK.format(cell=cell, library=library).replace("\n      ", indent))
    assert (event.symptom, event.text) == (None, "AssertionError:")
    assert (event.own_frame, event.own_source, event.where) == (own, "check(mask)", f"{INSTALLED}:12 in check")


def test_a_traceback_drawn_by_rich():
    console = Console(file=io.StringIO(), width=200)
    try:
        _, _ = memoryview(b"").shape
    except ValueError:
        console.print_exception()
    event = explain(console.file.getvalue())
    assert (event.symptom, event.own_source) == ("shape-unpacked", '_, _ = memoryview(b"").shape')


@pytest.mark.parametrize(
    "before",
    ["  3%|▏ | 1/30 [00:01<00:29]", "shown = batch['image'][1] ", "ERROR:root:", "**", "Epoch 3 failed with ", "- "],
)
def test_an_exception_in_mid_line(before):
    assert explain(f"{before}IndexError: no second sample\n").text == "IndexError: no second sample"


@pytest.mark.parametrize(
    "line",
    [
        "INFO loader: retrying after TimeoutError: no answer",
        "UserWarning: no plots, because of ImportError: no matplotlib",
        "    except ValueError: pass",
        """{'on_fault': 'ValueError: skip'}""",
        "epoch 3 RelativeError: 0.25",
        "Test Error: Accuracy: 71.3%",
        "ERROR 0.25",
        "| EPOCH | ERROR | 0.25 |",
        "size mismatch for head.weight: it must be divisible by 2, so the input is left out",
        '  File "train.py", line 3, in <module>\n    warn_once()',
    ],
)
def test_a_line_that_only_mentions_an_error(tmp_path, line):
    report = diagnosed(tmp_path, line + "\n")
    assert (report.verdict, report.findings) == ("pass", ())
    assert "found no error" in report.unchecked[0]


@pytest.mark.parametrize(
    ("source", "symptom"),
    [
        ("import argparse; p = argparse.ArgumentParser(); p.add_argument('cfg'); p.parse_args()", "command-line"),
        ("import logging; logging.error('no fold 7')", "logged-error"),
        ("print('2025-03-01 10:00:00,1 - train - CRITICAL - no fold 7')", "logged-error"),
        ("def train(:", "syntax"),
    ],
)
def test_a_failure_without_a_traceback(tmp_path, source, symptom):
    assert explain(log_of(tmp_path, source).decode()).symptom == symptom


@pytest.mark.parametrize(
    "installed",
    [
        INSTALLED,
        "/usr/lib/python3.8/json/decoder.py",
        r"C:\Users\a\anaconda3\envs\seg\lib\multiprocessing\pool.py",
        r"C:\Python311\Lib\random.py",
        "/env/bin/nnUNetv2_train",
        "<frozen importlib._bootstrap>",
        "h5py/h5f.pyx",
    ],
)
@pytest.mark.parametrize("head", ["Traceback (most recent call last):\n", ""])
def test_an_unknown_error_names_the_last_frame_of_the_user(installed, head):
    frames = [("train.py", "main()"), ("lib/data.py", "load(case)"), (installed, "go()")]
    text = "".join(f'  File "{file}", line 4, in f\n    {source}\n' for file, source in frames)
    event = explain(f"{head}{text}LookupError: odd\n")
    assert (event.symptom, event.own_frame, event.own_source) == (None, "lib/data.py:4 in f", "load(case)")


@pytest.mark.parametrize(("readers", "symptom"), [("PIL", "monai-nibabel-missing"), ("Nibabel", "monai-reader")])
@pytest.mark.parametrize("joint", ["\n   ", " "])
def test_a_later_line_of_the_message_narrows_the_cause(tmp_path, readers, symptom, joint):
    lines = [
        "RuntimeError: LoadImage cannot find a suitable reader for file: a.nii.",
        f"registered: [{readers}Reader].",
    ]
    report = diagnosed(tmp_path, (joint.join(lines) + "\n") * 2)
    assert [(event["symptom"], event["count"]) for event in report.facts["log"]["events"]] == [(symptom, 2)]


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("None.train()", "is None"),
        ("model.train()", "never set"),
        ("dice, count = [0.5]", "number of values"),
        ("next(iter([]))", "nothing left"),
        ("{}['label']", "lacks the key"),
        ("[][1]", "beyond the size"),
        ("{}.spacing", "lacks the attribute"),
        ("int('case')", "should be a number"),
    ],
)
def test_pythons_own_exceptions_get_their_usual_causes_and_stay_unknown(tmp_path, source, words):
    event = explain(log_of(tmp_path, source).decode())
    assert (event.symptom, event.settled, event.own_source) == (None, False, source)
    assert words in event.meaning
    assert known_fix(event.text) is None


def test_an_error_that_is_logged_before_its_traceback_is_one_error(tmp_path):
    source = """
        import logging
        try: {}["image_meta_dict"]
        except KeyError as error: logging.exception("Exception: %s", error)
    """
    (finding,) = diagnosed(tmp_path, log_of(tmp_path, source)).findings
    assert "image_only=False" in finding.fix


def test_a_traceback_that_repeats_without_end_is_not_read_every_time():
    block = b'Traceback (most recent call last):\n  File "a.py", line 1, in f\n    f()\nLookupError: odd\n' * 1000
    (event,) = read_log([block] * 5).events
    assert event.count < 1000
