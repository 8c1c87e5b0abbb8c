"""The page's server. It listens on loopback alone, and keeps uploads in memory alone."""

import errno
import json
import logging
import socket
from collections.abc import Iterator

import flask
from werkzeug.exceptions import BadRequest, HTTPException
from werkzeug.serving import BaseWSGIServer, make_server

from lenet_jax.demo.results import result_of, teaching_archive
from lenet_jax.errors import InputError, argument
from lenet_jax.output.spreadsheets import Sheet, grids_to_csv, grids_to_xlsx
from lenet_jax.pictures.documents import Packed, pages_of
from lenet_jax.reading.spelling import Options

HOST = "127.0.0.1"
MAX_BYTES, MAX_PAGES = 200 << 20, 100
_USUAL_PORTS = range(7860, 7960)


def application(options: Options, about: str) -> flask.Flask:
    """The page and what it calls. `about` says which networks answer."""
    app = flask.Flask(__name__, static_url_path="")
    # Without trusted hosts, another site could reach us by pointing its own name at loopback.
    app.config |= {"TRUSTED_HOSTS": [HOST, "localhost"], "MAX_CONTENT_LENGTH": MAX_BYTES}

    @app.before_request
    def refuse_other_sites() -> None:
        if flask.request.origin not in (None, flask.request.host_url.rstrip("/")):
            flask.abort(403, "only the page itself may ask")

    @app.after_request
    def stay_offline(response: flask.Response) -> flask.Response:
        response.headers["Content-Security-Policy"] = "default-src 'self'; img-src 'self' data:"
        return response

    @app.errorhandler(HTTPException)
    def in_plain_words(error: HTTPException) -> tuple[str, int]:
        too_large = f"past the limit of {MAX_BYTES >> 20} MB"
        return too_large if error.code == 413 else str(error.description), error.code or 500

    @app.get("/")
    def page() -> flask.Response:
        return app.send_static_file("index.html")

    @app.get("/about")
    def who_answers() -> dict[str, object]:
        return {"reader": about, "mostBytes": MAX_BYTES}

    @app.post("/read")
    def read() -> flask.Response:
        file = Packed(flask.request.args.get("name", "picture"), flask.request.get_data())
        results = _results(file, options, flask.request.args.get("as") == "table")
        lines = (json.dumps(result) + "\n" for result in results)
        return flask.Response(lines, mimetype="application/x-ndjson")

    @app.post("/download/<any(csv, xlsx, zip):kind>")
    def download(kind: str) -> flask.Response:
        sent = flask.request.get_json()
        try:
            if kind == "zip":
                contents = teaching_archive(sent)
            else:
                write = grids_to_csv if kind == "csv" else grids_to_xlsx
                contents = write([Sheet(**sheet) for sheet in sent])
        except (KeyError, TypeError, ValueError) as error:
            raise BadRequest("this is not what the page sends") from error
        return flask.Response(contents, mimetype="application/octet-stream")

    return app


def listening(app: flask.Flask, port: int | None) -> BaseWSGIServer:
    """A server on `port`, or on the first free one of the usual ports, that has yet to be run."""
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    reason = ""
    for candidate in [port] if port else _USUAL_PORTS:
        try:
            with socket.create_server((HOST, candidate)) as bound:
                return make_server(HOST, candidate, app, threaded=True, fd=bound.fileno())
        except OSError as error:
            reason = "is in use" if error.errno == errno.EADDRINUSE else "may not be used"
    raise InputError(
        f"port {port or _USUAL_PORTS[0]} {reason}: choose another with {argument('port')}"
    )


def _results(file: Packed, options: Options, as_table: bool) -> Iterator[dict[str, object]]:
    def failure(page: object, error: object) -> dict[str, object]:
        return {"name": str(page), "grids": [], "note": str(error).removeprefix(f"{page}: ")}

    try:
        pages = pages_of(file)
        if len(pages) > MAX_PAGES:
            raise InputError(f"over {MAX_PAGES} pages: use `lenet-jax read` or `lenet-jax table`")
    except InputError as error:
        yield failure(file, error)
        return
    for page in pages:
        try:
            yield result_of(page, options, as_table)
        except InputError as error:
            yield failure(page, error)
