"""What our networks are made of, and how layers behave on a share of a batch."""
