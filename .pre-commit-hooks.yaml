- id: preflight
  name: preflight
  description: Check a medical-imaging dataset, named in args. It checks the data alone and needs no torch.
  language: python
  entry: preflight scan --no-env
  args: [data]
  # Data is usually git-ignored, in DVC or in LFS, so what is staged says nothing about it.
  always_run: true
  pass_filenames: false
  stages: [pre-commit, pre-merge-commit, pre-push, manual]
  minimum_pre_commit_version: "3.2.0"
