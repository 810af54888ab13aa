"""Manifests as people save them, and as nobody should."""

import json
import os

import pytest
from hypothesis import HealthCheck, given, settings, strategies as st

from preflight.layouts.common.documents import MOST_BYTES, Document
from tests.support.arranging import IDS, NNUNET, Scan, nnunet, write

TEXT = json.dumps(NNUNET, indent=2)


@pytest.mark.parametrize(
    ("data", "check", "words"),
    [
        (TEXT.encode("utf-8-sig"), "manifest-encoding", "BOM"),
        (TEXT.encode("utf-16"), "manifest-encoding", "UTF-16"),
        (TEXT.replace("organ", "côte").encode("cp1252"), "manifest-encoding", "0xf4 in line 7"),
        (TEXT.replace(": 2", ": 2,").encode(), "manifest-unreadable", "line 8, column 16: a trailing comma"),
        (TEXT.replace(": 1,", ": 1, // liver").encode(), "manifest-unreadable", "line 7, column 17: a comment"),
        (TEXT.replace('"', "'").encode(), "manifest-unreadable", "line 2, column 3: the quote '"),
        (TEXT.replace(": 5", ": " + "5" * 5000).encode(), "manifest-unreadable", "digits"),
        (TEXT.replace('"organ": 1', '"organ": 3, "organ": 1').encode(), "manifest-repeated-key", '"organ" twice'),
        (b"", "manifest-unreadable", "empty"),
        (b"null", "manifest-unreadable", "holds null"),
        (b"[1]", "manifest-unreadable", "holds a list"),
        (b"[" * 70 + b"]" * 70, "manifest-unreadable", "64 levels"),
        (b"[" * 200_000, "manifest-unreadable", "64 levels"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_flawed_manifest_gives_one_finding_and_the_cases_are_still_checked(tmp_path, data, check, words):
    root = nnunet(tmp_path)
    (root / "dataset.json").write_bytes(data)
    scan = Scan(root)
    assert words in scan.only(check).message
    assert [case.id for case in scan.dataset.cases] == IDS


def test_line_ends_and_spaces_do_not_matter(tmp_path):
    root = nnunet(tmp_path)
    (root / "dataset.json").write_bytes(f"\n {TEXT}\n\n".replace("\n", " \r\n").encode())
    assert Scan(root).report.findings == ()


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="no named pipes here")
def test_a_pipe_is_never_opened(tmp_path):
    root = nnunet(tmp_path)
    os.mkfifo(root / "splits_final.json")
    assert "not a regular file" in Scan(root).only("manifest-unreadable").message


def test_a_manifest_past_the_limit(tmp_path):
    root = nnunet(tmp_path)
    os.truncate(root / "dataset.json", MOST_BYTES + 1)
    assert "limit of 64 MB" in Scan(root).only("manifest-unreadable").message


@pytest.mark.parametrize(
    "text",
    [
        "a: [1\nb: 2",
        "a: &a [*a]",
        "a: !!python/object/apply:os.getcwd []",
        "a: !!int x",
        "a: !!bool x",
        "a: !!timestamp x",
        "a0: &a0 [1]\n" + "".join(f"a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 99)}]\n" for n in range(9)),
    ],
    ids=["syntax", "cycle", "code", "int", "bool", "timestamp", "aliases"],
)
def test_yaml_that_must_not_be_followed(tmp_path, text):
    document = Document(tmp_path, write(tmp_path / "dataset.yaml", text).name)
    assert (document.mapping(), len(document.flaws)) == (None, 1)


WORDS = st.sampled_from(
    ["0", "1", "", "²", "\0", "background", "ignore", "image", "images", "label", "train", "val", "a.nii"]
)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-2, 4) | st.floats() | WORDS | st.just(10**30),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=3),
    max_leaves=8,
)
KEYS = st.sampled_from(
    [*NNUNET, "dataset", "regions_class_order", "overwrite_image_reader_writer", "training", "modality"]
)


@settings(max_examples=60, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))
@given(st.dictionaries(KEYS, VALUES, max_size=3), st.booleans(), VALUES)
def test_no_content_breaks_a_layout_or_a_check(tmp_path, entries, for_nnunet, splits):
    root = tmp_path / "Task007_Tiny"
    if not root.exists():
        nnunet(tmp_path, name=root.name, ids=IDS[:1])
    listed = {"training": [{"image": "imagesTr/case_0_0000.nii.gz", "label": splits}]}
    write(root / "dataset.json", {**(NNUNET if for_nnunet else listed), **entries})
    write(root / "splits_final.json", json.dumps(splits))
    assert Scan(root).report.verdict in ("pass", "fail")
