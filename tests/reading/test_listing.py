from preflight.reading.listing import list_files


def touch(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()


def test_hidden_folders_environments_and_exclusions_are_left_out(tmp_path):
    touch(tmp_path, "b.nii", "a/.hidden", ".git/x.nii", "env/pyvenv.cfg", "env/lib/x.nii", "old/x.nii", "a/skip.nii")
    (tmp_path / "linked").symlink_to("a")
    listing = list_files(tmp_path, lambda name: name == "old" or name.endswith("skip.nii"))
    assert (listing.names, listing.obstacles) == (["a/.hidden", "b.nii", "linked/.hidden"], {})


def test_links_to_links_do_not_multiply(tmp_path):
    for level in range(30):
        touch(tmp_path, f"d{level}/x.nii")
        for name in "ab" if level else "":
            (tmp_path / f"d{level - 1}" / name).symlink_to(f"../d{level}")
    listing = list_files(tmp_path, lambda name: False)
    assert len(listing.names) <= 30 * 8
    assert {problem.kind for problem in listing.obstacles.values()} == {"link-loop"}


def test_deep_folders_are_refused(tmp_path):
    touch(tmp_path, "d/" * 70 + "x.nii")
    assert [problem.kind for problem in list_files(tmp_path, lambda name: False).obstacles.values()] == ["too-large"]
