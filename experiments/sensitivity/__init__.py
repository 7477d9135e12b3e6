"""Fits the constants of the plan that sees no data, in src/plan/sensitivity/guess."""
