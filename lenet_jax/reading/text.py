"""Reading the lines of numbers in a picture."""

import itertools

from lenet_jax.pictures.decode import Source
from lenet_jax.pictures.documents import page_number, pages_of
from lenet_jax.pictures.photo import open_photo
from lenet_jax.reading.believing import believed
from lenet_jax.reading.finding import sideways_bands, stretches_by_row
from lenet_jax.reading.networks import Reader
from lenet_jax.reading.orienting import Upright, set_upright
from lenet_jax.reading.results import Line, Reading
from lenet_jax.reading.spelling import Options, Speller, options_of
from lenet_jax.reading.stretches import Read, read_stretches
from lenet_jax.runs.trained import Trained
from lenet_jax.synthesis.alphabet import ALPHABET


def read(
    picture: Source,
    run: Trained | None = None,
    *,
    reader: Reader = None,
    chars: str | None = None,
    pattern: str | None = None,
) -> Reading:
    """Read a path, a Pillow image or an array. A file's pages follow one another.

    Args:
        run: Names the digits that are found, in place of the line network.
        reader: The folder that `teach` wrote.
        chars: The only characters that are expected.
        pattern: A regular expression. A line that does not fit it is doubtful.
    """
    options = options_of(run, reader, chars, pattern)
    pages = [read_page(page, options) for page in pages_of(picture)]
    found = _numbered([line for page in pages for line in page.found])
    return Reading(found, [line for page in pages for line in page.unread], pages[0].turned)


def read_page(page: Source, options: Options) -> Reading:
    """Read one page."""
    upright, speller = opened(page, options)
    number = page_number(page)
    lines = [*map(speller.line, read_rows(upright, options))]
    lines += map(speller.unread, sideways_bands(upright.scales, upright.bands))
    lines = [line._replace(page=number) for line in lines]
    unread = [line for line in lines if line.doubtful and not line.text]
    return Reading(_numbered([line for line in lines if line.text]), unread, 90 * upright.turns)


def opened(page: Source, options: Options) -> tuple[Upright, Speller]:
    """The page the right way up, and what makes its lines."""
    page = options.run.description.preparation.scaled(page) if options.run else page
    upright = set_upright(open_photo(page), options.network)
    return upright, Speller(page, upright.photo, upright.turns, upright.sureness, options)


def read_rows(upright: Upright, options: Options) -> list[list[Read]]:
    """The stretches of each line, without those in which neither network is sure of anything."""
    rows = stretches_by_row(upright.bands)
    # Some have been read already, to tell which way up the page is.
    known = {r.stretch.spine.tobytes(): r for r in upright.sample if options.chars == ALPHABET}
    rest = [s for s in itertools.chain(*rows) if s.spine.tobytes() not in known]
    for each in read_stretches(options.network, upright.photo, rest, options.chars):
        known[each.stretch.spine.tobytes()] = each
    return [*filter(None, believed([[known[s.spine.tobytes()] for s in row] for row in rows]))]


def _numbered(lines: list[Line]) -> list[Line]:
    return [
        line._replace(characters=[each._replace(line=number) for each in line.characters])
        for number, line in enumerate(lines)
    ]
