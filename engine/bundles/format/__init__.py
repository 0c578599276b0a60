"""Test bundles on disk: their format, rules, reader and writer."""
