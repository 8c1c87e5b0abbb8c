"""Training: `step` is pure, `epoch` runs it over devices, and `loop` goes from start to end."""
