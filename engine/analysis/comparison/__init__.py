"""Two campaigns side by side: what got worse, and whether that is more than noise.

`campaigns.compare` is the entry. It judges and groups each campaign's runs with `sides`, asks `decision` whether a
drop is beyond noise by the tests in `exact`, adds cost and coverage from `measures`, and returns `results`.
"""
