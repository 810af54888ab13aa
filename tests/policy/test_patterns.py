import subprocess
import sys

import pytest

from preflight import UsageError
from preflight.policy.patterns import PathPatterns


@pytest.mark.parametrize(
    ("pattern", "matching", "other"),
    [
        ("scratch", "a/scratch/b.nii", "a/scratch2/b.nii"),
        ("scratch/", "scratch/b.nii", "scratch.nii"),
        ("/scratch", "scratch/b.nii", "a/scratch/b.nii"),
        ("./a/b.nii", "a/b.nii", "x/a/b.nii"),
        ("a\\b.nii", "a/b.nii", "a/b.nii.gz"),
        ("*_old.nii", "a/b_old.nii", "a/b_old.nii.gz"),
        ("a/*.nii", "a/b.nii", "a/b/c.nii"),
        ("a/**/c.nii", "a/c.nii", "a/bc.nii"),
        ("a/**/c.nii", "a/b/b/c.nii", "b/a/c.nii"),
        ("a/**", "a/b/c.nii", "ab/c.nii"),
        ("*/**", "a/b/c.nii", "dataset.json"),
        ("case_?", "case_1/image.nii", "case_10/image.nii"),
        ("case_[1-3].nii", "case_2.nii", "case_4.nii"),
        ("case_[!1-3].nii", "case_4.nii", "case_2.nii"),
        ("scan [old].nii", "a/scan [old].nii", "a/scan.nii"),
        ("scan [2021-01].nii", "scan [2021-01].nii", "scan 2.nii"),
        ("a/**.nii", "a/b/c.nii", "b/a/c.nii"),
        ("a**/c.nii", "ab/d/c.nii", "b/c.nii"),
        ("a/**b**c", "a/x/bc", "a/x/cb"),
        ("[^a].nii", "b.nii", "a.nii"),
        ("!*.nii", "!a.nii", "a.nii"),
        ("#*", "#a", "a"),
        ("a* ", "ab ", "ab"),
        ("a(+[", "a(+[", "a"),
        ("caf\u00e9/*", "cafe\u0301/a.nii", "cafe/a.nii"),
        ("*.nii", "line\nbreak/\udcff.nii", "a.nii\n"),
    ],
)
def test_a_pattern_matches_as_in_gitignore(pattern, matching, other):
    patterns = PathPatterns([pattern])
    assert patterns.match(matching)
    assert not patterns.match(other)


def test_an_empty_pattern_matches_nothing():
    assert not PathPatterns(["", "/"]).match("a/b.nii")


def test_a_pattern_past_the_limit_is_refused():
    with pytest.raises(UsageError, match="limit of 8"):
        PathPatterns(["a**" * 40])


def test_plain_names_need_no_library():
    code = "import sys, preflight.policy.patterns as p; p.PathPatterns(['a/b.nii']); print('pathspec' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "False\n"
