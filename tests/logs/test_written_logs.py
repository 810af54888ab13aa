"""Logs written here: of faults that need a GPU or a cluster, and of healthy runs."""

import json
import re
import tracemalloc

import pytest

from preflight.environment.steps import parse_conv_shape
from preflight.logs import reader, table
from preflight.logs.reader import read_log
from tests.support.loaders import messages, passed
from tests.support.logs import diagnosed, symptoms
from tests.support.running import run_cli

HEALTHY = """\
conv.py:605: UserWarning: Plan failed with a cudnnException: cudnn_status: CUDNN_STATUS_NOT_SUPPORTED
E cuda_dnn.cc:9261] Unable to register cuDNN factory: Attempting to register factory for plugin cuDNN
FutureWarning: `torch.cuda.amp.GradScaler(args...)` is deprecated. A TypeError will be raised in future.
Exception ignored in: <function _MultiProcessingDataLoaderIter.__del__ at 0x7f>
Traceback (most recent call last):
  File "dataloader.py", line 1478, in __del__
    raise RuntimeError("One or more background workers are no longer alive")
ValueError: semaphore or lock released too many times
2025-03-01 10:00:00.1: Pseudo dice [nan, 0.81]
MeanSquaredError: 0.0312
val_loss nan
{'labels': {'background': 0}, 'regions_class_order': [1, 2]}
Mean Absolute Error: 0.2, 0 errors, Killed cells: 14
val dice_loss: nan
E cuda_driver.cc:271] failed call to cuInit: CUDA_ERROR_NO_DEVICE: no CUDA-capable device is detected
NCCL INFO libnccl-net.so: cannot open shared object file: No such file or directory
OSError: [Errno 39] Directory not empty: '/scratch/job/pymp-k2'
+ echo against Too many open files
job.sh: line 3: module: command not found
W0301 10:00:00.1 7 torch/_dynamo/convert_frame.py:9] Traceback (most recent call last):
W0301 10:00:00.1 7 torch/_dynamo/convert_frame.py:9]   File "graph.py", line 1, in lower
W0301 10:00:00.1 7 torch/_dynamo/convert_frame.py:9] NotImplementedError: no lowering
Process finished with exit code 0
"""

CUDNN = """\
Traceback (most recent call last):
  File "train.py", line 80, in step
    loss.backward()
RuntimeError: cuDNN error: CUDNN_STATUS_EXECUTION_FAILED
You can try to repro this exception using the following code snippet.

import torch
data = torch.randn([2, 32, 20, 64, 64], dtype=torch.half, device='cuda', requires_grad=True)
net = torch.nn.Conv3d(32, 64, kernel_size=[1, 3, 3], padding=[0, 1, 1], stride=[1, 2, 2], dilation=[1, 1, 1], groups=1)
RuntimeError: CUDA error: an illegal memory access was encountered
"""

SKIPPED = (
    'Traceback (most recent call last):\n  File "data.py", line 3, in load\n    read()\nvolumes.Unusable: case 7\n'
)


def test_a_healthy_run_with_harmless_warnings_raises_no_alarm(tmp_path):
    report = diagnosed(tmp_path, HEALTHY * 3)
    assert report.findings == ()
    assert {"log-cause", "log-other-error", "log-consequence", "log-hint"} <= passed(report)


@pytest.mark.parametrize("joint", ["\n", " ", ""])
def test_the_cudnn_snippet_becomes_a_command(tmp_path, joint):
    first = diagnosed(tmp_path, CUDNN.replace("\n", joint)).findings[0]
    shape = re.search(r"preflight env --conv-shape (\S+)", first.fix)[1]
    assert shape == "2x32x20x64x64,out=64,kernel=1x3x3,stride=1x2x2,padding=0x1x1,dtype=fp16"
    assert parse_conv_shape(shape)
    assert "does not settle" in first.message


def test_the_earliest_cause_comes_first_and_a_second_one_is_kept(tmp_path):
    log = "Connected to pydev debugger\nRuntimeError: CUDA out of memory.\n" + CUDNN + "OSError: Disk quota exceeded\n"
    report = diagnosed(tmp_path, log)
    assert [f.check for f in report.findings] == ["log-cause", "log-other-error", *["log-consequence"] * 2, "log-hint"]
    assert "line 2: RuntimeError: CUDA out of memory" in report.findings[0].message
    assert "--conv-shape" in report.findings[0].fix


def raised(error):
    return SKIPPED.replace("volumes.Unusable: case 7", error)


DEAD = raised("RuntimeError: One or more background workers are no longer alive.")
HANDLING = "\nDuring handling of the above exception, another exception occurred:\n\n"


@pytest.mark.parametrize(
    ("log", "cause"),
    [
        ("Exception ignored in tp_clear\n" + raised("BufferError: memoryview has 1 exported buffer") + DEAD, "CPython"),
        (raised("KeyError: 3") + HANDLING + raised("OSError: unable to lock file, errno = 37"), "HDF5's locks"),
        (raised("KeyError: 3") + HANDLING + DEAD + raised("OSError: Disk quota exceeded"), "KeyError"),
        (raised("FileNotFoundError: [Errno 2] No such file or directory") + DEAD + "1 oom_kill event", "(RAM)"),
        (raised("FileNotFoundError: [Errno 2] No such file or directory: 'a.yaml'") + DEAD, "file or folder"),
        ("Caught error (If out of memory error do not worry): CUDA out of memory.\n" + CUDNN, "kernel failed"),
        (CUDNN + "Assertion `t >= 0 && t < n_classes` failed.", "number of classes"),
        (raised("torch._dynamo.exc.BackendCompilerFailed: backend='inductor' raised:"), "torch.compile"),
        (raised("ImportError: libcudnn.so.9: cannot open shared object file"), "shared library"),
        (raised("ImportError: nndet/_C.so: undefined symbol: _ZN2at4_ops"), "another version"),
        (raised("FileNotFoundError: [Errno 2] No such file or directory: 'nnUNetPlans.json'"), "preprocess"),
        ("Killed\n" + raised("FileNotFoundError: [Errno 2] No such file or directory: '/tmp/pymp-a'"), "was killed"),
        ("failed to log: OSError: busy\n" + DEAD, "a worker died"),
        ("job.sh: line 9: nnUNetv2_train: command not found", "PATH"),
        ("job.sh: line 9: 4711 Illegal instruction (core dumped) python train.py", "CPU"),
    ],
    ids=lambda value: value[-30:],
)
def test_the_first_cause_is_told_from_what_surrounds_it(tmp_path, log, cause):
    assert cause in messages(diagnosed(tmp_path, log), "log-cause")[0]


@pytest.mark.parametrize("error", ["AssertionError", "KeyError: 5", "volumes.Unusable: case 7"])
@pytest.mark.parametrize("margin", ["    ", "> "])
def test_a_log_that_was_indented_or_quoted(tmp_path, error, margin):
    log = re.sub(r"(?m)^", margin, raised(error) + DEAD)
    assert f"line 4: {error}" in messages(diagnosed(tmp_path, log), "log-cause")[0]


@pytest.mark.parametrize("error", ["AssertionError", "KeyError: 5", "InductorError: RuntimeError: no"])
def test_a_terse_exception_in_lines_that_were_run_together(tmp_path, error):
    log = f"{raised(error)}Exception in thread Thread-2:\n{DEAD}".replace("\n", " ")
    assert f"line 1: {error}" in messages(diagnosed(tmp_path, log), "log-cause")[0]


def test_an_error_that_the_run_got_over_only_warns(tmp_path):
    assert "in your code at data.py:3 in load: read()" in messages(diagnosed(tmp_path, SKIPPED), "log-cause")[0]
    report = diagnosed(tmp_path, SKIPPED + "Training done.\n")
    assert (report.verdict, [finding.check for finding in report.findings]) == ("pass", ["log-other-error"])
    assert diagnosed(tmp_path, SKIPPED + "Starting training\nTraining done.\n").verdict == "fail"


def test_a_traceback_that_is_cut_off_or_that_a_logger_has_prefixed(tmp_path):
    assert "cut off" in messages(diagnosed(tmp_path, SKIPPED.rpartition("volumes")[0]), "log-cause")[0]
    logged = re.sub(r"(?m)^(?=.)", "[10:00:01 ERROR train] ", SKIPPED.replace("volumes.Unusable", "ValueError"))
    assert "line 4: ValueError: case 7" in messages(diagnosed(tmp_path, logged), "log-cause")[0]


def test_a_nan_loss_fails_only_when_it_lasts(tmp_path):
    assert diagnosed(tmp_path, "train_loss nan\ntrain_loss 0.4\n").verdict == "pass"
    assert diagnosed(tmp_path, "train_loss nan\n" * 5 + "Training done.\n").verdict == "fail"


@pytest.mark.parametrize(
    "symptom", [s for s in table.symptoms() if s.role in ("cause", "consequence")], ids=lambda s: s.id
)
def test_each_symptom_has_advice_and_is_not_hidden_by_an_earlier_one(symptom):
    assert symptom.meaning
    assert symptom.advice
    assert symptom.confirm == "" or symptom.confirm.startswith("preflight ")
    conditions = [re.compile(pattern).pattern for pattern in (symptom.pattern, symptom.frames, symptom.message)]
    for phrase in () if any(conditions) or symptom.general else symptom.text:
        assert [event.symptom for event in read_log([f"RuntimeError: {phrase}\n".encode()]).events] == [symptom.id]


@pytest.mark.parametrize("filler", [b"x", b"step 1 loss 0.5\n"])
def test_a_phrase_across_two_blocks_is_found(tmp_path, filler):
    padding = (filler * 2 * reader.BLOCK)[: 2 * reader.BLOCK - 10]
    assert symptoms(diagnosed(tmp_path, padding + b" AF_UNIX path too long")) == ["tmpdir-too-long"]


def test_memory_does_not_grow_with_the_log():
    block = b"".join(b"%d/900 [00:01<00:09, loss=0.%d]\n" % (i, i) for i in range(5000))
    tracemalloc.start()
    log = read_log(block for _ in range(100))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert log.lines == 500_000
    assert peak < 20 * len(block)


def test_the_command_reads_standard_input_and_sets_the_exit_code(tmp_path):
    run = run_cli("diagnose", "--format", "json", input=CUDNN)
    assert (run.returncode, json.loads(run.stdout)["findings"][0]["check"]) == (1, "log-cause")
    assert run_cli("diagnose", "-", input=HEALTHY).returncode == 0
    assert run_cli("diagnose", tmp_path / "absent.log").returncode == 2
