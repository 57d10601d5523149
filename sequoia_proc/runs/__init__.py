"""What every command needs to run: workers, records, lineage and resume."""
