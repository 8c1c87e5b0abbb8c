"""From a picture file to network input: decode, find the ink, group it into lines, frame it.

Nothing here imports JAX, so worker processes start quickly.
"""
