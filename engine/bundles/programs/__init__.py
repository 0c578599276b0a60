"""Programs under test. A `definition` says what one is and how many branches it has, and `build` checks a build against
it.

The definitions that ship are in `definitions/`.
"""
