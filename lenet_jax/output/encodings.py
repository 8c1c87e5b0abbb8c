"""Text as Windows and Excel save it."""


def encoding_of(contents: bytes) -> str | None:
    """UTF-8, UTF-16 or Windows-1252. Allowed more, a short French list would pass for Chinese."""
    import charset_normalizer

    found = charset_normalizer.from_bytes(
        contents,
        cp_isolation=["utf_8", "utf_16", "cp1252"],
        threshold=1,
        preemptive_behaviour=False,
    ).best()
    return None if found is None else found.encoding.replace("_8", "_8_sig")
