"""Refinement, equivalence, deadlock and divergence, each with a shortest counterexample."""
