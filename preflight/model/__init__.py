"""Facts, cases, findings and reports: data, and no I/O."""
