"""Samples, their labels and stages, and how they are split."""
