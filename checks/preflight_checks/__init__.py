"""The built-in checks, by topic. They use the public API of preflight alone, as any plugin does."""
