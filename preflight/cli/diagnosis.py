from preflight.cli.check_commands import diagnose_log as diagnose  # noqa: F401
