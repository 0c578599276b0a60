"""Test bundles: the cases of a test generator, replayed on a coverage build."""
