from preflight.scanning.options import find_spec, training_python  # noqa: F401
