// One page's result: its picture beside grids of entries that can be corrected in place.
export function sectionFor(result) {
  const section = document.getElementById("result").content.firstElementChild.cloneNode(true);
  section.querySelector("h2").textContent = result.name;
  section.querySelector(".note").textContent = result.note;
  section.querySelector("figure").hidden = !result.picture || result.name === "drawing";
  if (result.picture) section.querySelector("figure img").src = result.picture;
  for (const grid of result.grids) {
    const table = section.querySelector(".entries").appendChild(document.createElement("table"));
    grid.forEach((entries, y) => {
      const row = table.insertRow();
      entries.forEach((entry, x) => {
        fill(row.insertCell(), entry, `Row ${y + 1}, column ${x + 1}`, section.querySelector(".box"));
      });
    });
  }
  return section;
}

function fill(cell, entry, place, box) {
  const ink = Object.assign(new Image(), { src: entry.ink, alt: "Its ink" });
  const input = Object.assign(document.createElement("input"), { value: entry.text, size: 1 });
  cell.append(ink, input);
  cell.title = `${(100 * entry.confidence).toFixed(1)}% sure`;

  function show() {
    cell.className = entry.doubtful ? "doubtful" : entry.checked ? "checked" : "";
    input.setAttribute("aria-label", place + (entry.doubtful ? ", doubtful" : ""));
    input.style.setProperty("--length", input.value.length);
  }

  function accept() {
    Object.assign(entry, { text: input.value, doubtful: false, checked: true, taken: false });
    show();
  }

  input.oninput = accept;
  input.onkeydown = (event) => {
    if (event.key !== "Enter") return;
    accept();
    document.querySelector("td.doubtful input")?.focus();
  };
  input.onfocus = () => {
    const [left, top, right, bottom] = entry.box;
    box.style.inset = [top, 1 - right, 1 - bottom, left].map((share) => `${100 * share}%`).join(" ");
    box.hidden = false;
  };
  input.onblur = () => (box.hidden = true);
  show();
}
