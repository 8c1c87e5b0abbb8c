"""Every source of labelled images as one `Dataset`; `sources.load_splits` is the way in."""
