"""Code that runs in the training interpreter and reports facts.

That interpreter may be Python 3.8 and need not have preflight. So these modules use relative imports, and need only
the standard library and the library under test. A probe is a module with `run(request)` that calls `channel.emit`.
"""
