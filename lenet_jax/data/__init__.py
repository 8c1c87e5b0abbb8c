"""Every source of labelled images as one `Dataset`; `sources.load_splits` is the way in.

`opening` picks a reader, which gives `parts`; `preparing` makes those into datasets, and `splits`
keeps them apart.
"""
