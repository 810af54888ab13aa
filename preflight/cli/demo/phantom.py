from preflight.cli.demo import phantom  # noqa: F401
