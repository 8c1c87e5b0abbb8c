"""The run folder, as docs/runs.md describes it."""
