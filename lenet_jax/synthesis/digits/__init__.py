"""The examples that the digit network learns from: frames of one digit, of none and of several."""
