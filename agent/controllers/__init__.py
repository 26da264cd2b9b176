"""Finite-state controllers: following one, and improving one by expectation maximisation."""
