"""Writing to terminals and files, safely."""
