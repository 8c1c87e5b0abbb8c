"""Training: `step` is pure, `epoch` runs it over devices, `loop` logs and saves."""
