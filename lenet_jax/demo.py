"""A local page on which to draw digits or drop a photo. It shows what `read` makes of them."""

import io
from typing import Any

import gradio as gr
from gradio.themes import Default
from PIL import Image

from lenet_jax.errors import InputError
from lenet_jax.figures import explain
from lenet_jax.pictures.decode import Source
from lenet_jax.reading import read
from lenet_jax.reading.digit import NO_DIGIT
from lenet_jax.runs.trained import Trained


def respond(picture: Source | None, run: Trained | None) -> tuple[str, str, Image.Image | None]:
    """The reading, each digit's confidence and box, and the picture of the stages."""
    if picture is None:
        return NO_DIGIT, "", None
    try:
        reading = read(picture, run)
    except InputError as error:
        return str(error).removeprefix(f"{picture}: "), "", None
    details = [
        f"{d.label}: {d.confidence:.1%}{', doubtful' * d.doubtful}, box {d.box}"
        for d in reading.digits
    ]
    stages = io.BytesIO()
    explain(picture, reading).savefig(stages, format="png", dpi=110)
    return "\n".join(reading.lines) or NO_DIGIT, "\n".join(details), Image.open(stages)


def build(run: Trained | None = None) -> gr.Blocks:
    """The page."""

    def on_drawing(drawing: dict[str, Any] | None) -> Any:
        return respond(drawing["composite"] if drawing else None, run)

    def on_file(path: str | None) -> Any:
        return respond(path, run)

    with gr.Blocks(title="lenet-jax", analytics_enabled=False) as page:
        gr.Markdown("# Read handwritten digits")
        with gr.Row():
            with gr.Column(scale=2):
                canvas = gr.Sketchpad(
                    # With no picture to start from, the brush would have to be picked first.
                    Image.new("RGB", (800, 300), "white"),
                    label="Draw digits",
                    elem_id="canvas",
                    type="pil",
                    canvas_size=(800, 300),
                    layers=False,
                    brush=gr.Brush(default_size=8, colors=["#000000"], color_mode="fixed"),
                )
                button = gr.Button("Read the drawing", variant="primary")
            with gr.Column():
                # A plain file, so that our own decoder sees it as it was saved.
                upload = gr.File(label="Or drop a photo", elem_id="photo", height=180)
                text = gr.Textbox(label="Reading", elem_id="reading", interactive=False)
                details = gr.Textbox(
                    label="Digits", elem_id="digits", max_lines=6, interactive=False
                )
        stages = gr.Image(
            label="Stages", elem_id="stages", format="png", interactive=False, buttons=["download"]
        )
        button.click(on_drawing, canvas, [text, details, stages])
        upload.upload(on_file, upload, [text, details, stages])
    return page


def serve(run: Trained | None, port: int | None, open_browser: bool) -> None:
    """Serve the page on loopback until interrupted."""
    build(run).launch(
        server_name="127.0.0.1",
        server_port=port,
        share=False,
        inbrowser=open_browser,
        ssr_mode=False,
        mcp_server=False,
        enable_monitoring=False,
        footer_links=[],
        max_file_size="200mb",
        theme=Default(font=["system-ui", "sans-serif"], font_mono=["monospace"]),
    )
