"""Any Flax module as something to train: `network` calls it, `users` loads and checks it."""
