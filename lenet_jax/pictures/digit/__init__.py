"""Framing the one digit in a picture as MNIST's are framed: the `digit` preparation.

Stored runs know their examples by the pixels that come out of here, so those must not change.
"""
