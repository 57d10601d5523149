"""Flights with known truth, written as real Sequoia files, for the tests and the demo."""
