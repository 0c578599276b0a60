"""Branch coverage from the files that gcc writes, keyed as lcov keys it."""
