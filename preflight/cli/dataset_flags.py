from preflight.cli.flags import DatasetFlags  # noqa: F401
