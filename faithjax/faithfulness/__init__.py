"""Perturbations of attention, the stress tests, and the objective made from them."""
