"""Transition systems, and the CSP terms that unfold into them."""
