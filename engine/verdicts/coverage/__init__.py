"""Coverage: which declared behaviours a set of runs has shown.

A `model` holds `groups` of bins, the user's own or `builtin` ones, and `measurement` counts the runs that hit each.
"""
