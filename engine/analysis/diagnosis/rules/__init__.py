"""The built-in classifiers. Each yields every cause that it has evidence for."""
