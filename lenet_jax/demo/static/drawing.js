// A canvas to draw on with a mouse, a pen or a finger. It calls `onChange` after each change.
export function drawingOn(canvas, onChange) {
  const pen = canvas.getContext("2d");
  let strokes = [];
  let pointer = null;

  function paint() {
    Object.assign(pen, { fillStyle: "white", lineWidth: 9, lineCap: "round", lineJoin: "round" });
    pen.fillRect(0, 0, canvas.width, canvas.height);
    for (const stroke of strokes) {
      pen.beginPath();
      pen.moveTo(stroke[0][0] - 0.5, stroke[0][1]); // so that a tap leaves a dot
      stroke.forEach((point) => pen.lineTo(...point));
      pen.stroke();
    }
  }

  function extend(event) {
    if (event.pointerId !== pointer) return;
    const scale = canvas.width / canvas.clientWidth;
    strokes.at(-1).push([event.offsetX * scale, event.offsetY * scale]);
    paint();
  }

  canvas.onpointerdown = (event) => {
    if (pointer !== null || event.button) return;
    canvas.setPointerCapture((pointer = event.pointerId));
    strokes.push([]);
    extend(event);
  };
  canvas.onpointermove = extend;
  canvas.onpointerup = canvas.onpointercancel = (event) => {
    if (event.pointerId !== pointer) return;
    pointer = null;
    onChange();
  };
  paint();

  return {
    undo() { strokes.pop(); paint(); },
    clear() { strokes = []; paint(); },
    async files() {
      if (!strokes.length) return [];
      return [new File([await new Promise((done) => canvas.toBlob(done))], "drawing")];
    },
  };
}
