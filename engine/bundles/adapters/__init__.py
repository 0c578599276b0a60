"""Turn a generator's output into a bundle: one module for each kind of generator.

Each has an `adapt_*` function that feeds cases to an `adapter.BundleBuilder`. A case that a bundle cannot hold exactly
raises `Inexpressible`, and is skipped with that reason.
"""
