// Correcting one slice. Each stroke is saved as it ends, and the heart is refitted when the hand rests.

const INSIDE = { lv: [1, 2, 4], rv: [3] }, REST_MS = 350;
let editing = null, look, stroke = null, pointer = null, edits = 0, redoable = [], restTimer;

const chosen = (name) => document.querySelector(`input[name=${name}]:checked`).value;
const choose = (name, value) => document.querySelector(`input[name=${name}][value="${value}"]`).click();
const canCorrect = () => Boolean(editing !== null && !shown.fixed && !playing && labelsOf(shown.planes[editing]));

// Opens the slice at this place among the tiles, or with null closes it.
function edit(place) {
  if (stroke) return;
  if (editing === null && place !== null) {
    look = { zoom: 1, x: 0, y: 0, message: shown.message };
    document.querySelector("input[value=look]").checked = true;  // A slice that is opened to be seen is not painted by a stray click.
    if (playing) goTo(Math.max(momentOf("ED"), 0));
  }
  // Warnings come and go as the heart is refitted, and must not move the slice from under the hand.
  if (editing === null || place === null) $("notices").style.height = place === null ? "" : `${$("notices").offsetHeight}px`;
  editing = place;
  $("editor").hidden = place === null;
  $("correct").replaceChildren(place !== null ? "Close " : shown.grid && !shown.fixed ? "Correct " : "Enlarge ", element("kbd", {}, place === null ? "C" : "Esc"));
  [...$("tiles").children].forEach((tile, own) => (tile.ariaPressed = own === place));
  if (place !== null) $("transport").scrollIntoView({ block: "nearest" });
  layOutTiles();
}

function toggleEditor() {
  const labelled = shown.planes.findIndex((plane) => plane.labels?.some(Boolean));
  if (shown.planes.length) edit(editing === null ? Math.max(labelled, 0) : null);
}

function drawEditor() {
  if (editing === null) return;
  const plane = shown.planes[editing], pen = drawPlane($("easel"), plane, look), labels = labelsOf(plane), free = canCorrect();
  pen.strokeStyle = "white";
  pen.beginPath();
  if (stroke?.outline) for (const [x, y] of stroke.points) pen.lineTo(x, y);
  else if (pointer && free && chosen("tool") === "brush") pen.ellipse(...pointer, ...brushRadii(plane), 0, 0, 2 * Math.PI);
  pen.stroke();
  const pictured = shown.pictures[plane.index]?.moments.includes(moment);
  const hint = shown.fixed ? "" : playing ? "Pause to correct" : !labels ? "No masks here" : !pictured ? "No image of this frame" : chosen("tool") === "look" ? "Choose Brush or Outline to draw" : "";
  pen.resetTransform();
  Object.assign(pen, { font: `${13 * devicePixelRatio}px system-ui, sans-serif`, fillStyle: "white", shadowColor: "black", shadowBlur: 4 });
  pen.fillText([plane.title, hint].filter(Boolean).join(" · "), 10 * devicePixelRatio, 20 * devicePixelRatio);

  $("drawing").disabled = $("ends").disabled = !free;
  $("size-mm").value = `${$("size").value} mm`;
  for (const ventricle of Object.keys(INSIDE)) {
    const held = holds(labels, ventricle);
    Object.assign($(`end-${ventricle}`), { textContent: `Take ${ventricle.toUpperCase()} ${held ? "out" : "in"}`, disabled: !held && plane.kind !== "short" });
  }
  const { frame, event } = shown.moments[moment], blocked = Boolean(shown.fixed) || !shown.grid;
  for (const name of ["ED", "ES"]) $(`set-${name}`).disabled = blocked || playing || frame === null || event === name;
  $("undo").disabled = !shown.steps.some((step) => !step.undone);
  $("redo").disabled = !redoable.length;
  $("reset").disabled = !shown.active;
  $("hand").disabled = blocked;
}

const holds = (labels, ventricle) => Boolean(labels?.some((label) => INSIDE[ventricle].includes(label)));

function brushRadii({ matrix: [a, b, c, d] }) {
  return [Math.hypot(a, b), Math.hypot(c, d)].map((pixelMm) => Math.max($("size").valueAsNumber / 2 / pixelMm, 0.7));
}

function pixelAt(event) {
  const canvas = $("easel"), box = canvas.getBoundingClientRect(), scale = canvas.width / box.width;
  const { x, y } = placement(canvas, shown.planes[editing], look).inverse().transformPoint({ x: (event.clientX - box.left) * scale, y: (event.clientY - box.top) * scale });
  return [x, y];
}

function brush({ plane, labels, label }, [fromX, fromY], [toX, toY]) {
  const [across, down] = brushRadii(plane), [rows, columns] = plane.shape, steps = Math.ceil(2 * Math.hypot(toX - fromX, toY - fromY)) + 1;
  for (let step = 1; step <= steps; step++) {
    const x = fromX + ((toX - fromX) * step) / steps, y = fromY + ((toY - fromY) * step) / steps;
    for (let i = Math.max(Math.floor(y - down), 0); i < Math.min(y + down, rows); i++) {
      for (let j = Math.max(Math.floor(x - across), 0); j < Math.min(x + across, columns); j++) {
        if (Math.hypot((j + 0.5 - x) / across, (i + 0.5 - y) / down) <= 1) labels[i * columns + j] = label;
      }
    }
  }
}

// What a pixel becomes inside and outside a new outline of each label.
const OUTLINED = {
  0: (old, inside) => (inside ? 0 : old),
  1: (old, inside) => (inside ? 1 : old === 1 ? 2 : old),
  2: (old, inside) => (INSIDE.lv.includes(old) ? (inside ? old : 0) : inside ? 2 : old),
  3: (old, inside) => (INSIDE.lv.includes(old) ? old : inside ? 3 : 0),
};

function fillOutline({ plane, labels, label, points }) {
  const path = new Path2D(), pen = new OffscreenCanvas(1, 1).getContext("2d"), columns = plane.shape[1];
  for (const [x, y] of points) path.lineTo(x, y);
  const inside = labels.map((_, at) => pen.isPointInPath(path, (at % columns) + 0.5, Math.floor(at / columns) + 0.5));
  // A click is no outline, and must not wipe the mask.
  if (inside.filter(Boolean).length > 4) labels.set(labels.map((old, at) => OUTLINED[label](old, inside[at])));
}

function changedRuns(before, after) {
  const runs = [];
  after.forEach((label, at) => {
    if (label === before[at]) return;
    const last = runs.at(-1);
    if (last && last[0] + last[1] === at && last[2] === label) last[1]++;
    else runs.push([at, 1, label]);
  });
  return runs;
}

$("easel").onpointerdown = (event) => {
  if (!event.isPrimary) return;
  $("easel").setPointerCapture(event.pointerId);
  if (event.shiftKey || event.button || chosen("tool") === "look" || !canCorrect()) return;
  const plane = shown.planes[editing], labels = labelsOf(plane), { frame } = shown.moments[moment];
  stroke = { plane, labels, frame, at: moment, before: labels.slice(), label: Number(chosen("label")), outline: chosen("tool") === "outline", points: [] };
  $("masks").checked = true;
  $("easel").onpointermove(event);
};

$("easel").onpointermove = (event) => {
  if (!event.isPrimary || editing === null) return;
  pointer = pixelAt(event);
  if (stroke) {
    if (!stroke.outline) brush(stroke, stroke.points.at(-1) ?? pointer, pointer);
    stroke.points.push(pointer);
    stroke.plane.paths.delete(stroke.at);
  } else if ($("easel").hasPointerCapture(event.pointerId)) {
    const mm = shown.planes[editing].fieldMm / look.zoom / Math.min($("easel").clientWidth, $("easel").clientHeight);
    look.x += event.movementX * mm;
    look.y += event.movementY * mm;
  }
  drawEditor();
};

$("easel").onlostpointercapture = () => {
  if (!stroke) return;
  const { plane, frame, at, before, labels, outline } = stroke;
  if (outline) fillOutline(stroke);
  stroke = null;
  plane.paths.delete(at);
  stale = true;
  const runs = changedRuns(before, labels);
  if (runs.length) addStep({ kind: "paint", plane: plane.index, frame, runs }, true);
  else settle(shown.entry.subject, edits);
};

$("easel").onpointerleave = () => { pointer = null; stale = true; };
$("easel").addEventListener("wheel", (event) => {
  if (!event.ctrlKey) return;
  event.preventDefault();
  zoomBy(Math.exp(-event.deltaY / 300));
}, { passive: false });

function zoomBy(factor) {
  look.zoom = Math.min(8, Math.max(0.5, look.zoom * factor));
  stale = true;
}

function addStep(step, drawn = false) {
  const id = newId();
  shown.steps.push({ id, undone: false });
  redoable = [];
  correct("step", { id, grid: shown.grid, ...step }, drawn);
}

function undo(undone) {
  const id = undone ? shown.steps.findLast((step) => !step.undone)?.id : redoable.pop();
  const step = shown.steps.find((own) => own.id === id);
  if (!step || stroke) return;
  step.undone = undone;
  if (undone) redoable.push(id);
  correct("undo", { id, undone });
}

// What is not `drawn` already comes back from the server, with all that any other tab has done.
async function correct(path, body, drawn) {
  const { subject } = shown.entry, turn = ++edits;
  clearTimeout(restTimer);
  $("saved").textContent = "Saving…";
  const answer = await send(path, { subject, ...body });
  if (turn !== edits) return;
  if (!drawn || answer.error) await reload(subject);
  if (turn === edits) restTimer = setTimeout(settle, drawn ? REST_MS : 0, subject, turn);
}

async function settle(subject, turn) {
  if (stroke || turn !== edits) return;
  $("saved").textContent = "Saved. Refitting the heart…";
  const answer = await ask("refit", {}, { subject }).catch(() => ({ error: "The server has stopped." }));
  if (turn !== edits) return;
  if (answer.error) say(`Your corrections are saved, but the heart is not yet refitted. ${answer.error}`, true);
  if (!(await reload(subject))) return;
  $("saved").textContent = shown.pending ? "Saved, but not yet refitted." : `${shown.heart ? "Saved and refitted." : "Saved, but it gives no heart."} ${shown.message === look?.message ? "" : shown.message}`;
  showLater(subject);
}

async function handOff() {
  const { subject } = shown.entry, answer = await tryTo("hand-off", {}, { subject, grid: shown.grid });
  if (!answer) return;
  const link = (file) => file && element("a", { href: `handed?${new URLSearchParams({ subject, file })}`, download: file }, file);
  const copy = (command) => navigator.clipboard.writeText(command).then(() => say("Copied."), () => prompt("Copy this:", command));
  $("handed-folder").textContent = answer.folder;
  $("handed").replaceChildren(...answer.masks.map(({ mask, image, command }) => element("tr", {},
    element("td", {}, link(image)), element("td", {}, link(mask)),
    element("td", {}, element("button", { title: command, onclick: () => copy(command) }, "Copy ITK-SNAP command")))));
  $("handing").showModal();
}

$("returned").onchange = async () => {
  const { subject } = shown.entry;
  for (const file of $("returned").files) await tryTo("receive", { subject, file: file.name }, file);
  $("returned").value = "";
  $("handing").close();
};

for (const ventricle of Object.keys(INSIDE)) {
  $(`end-${ventricle}`).onclick = () => {
    const plane = shown.planes[editing], { frame } = shown.moments[moment];
    addStep({ kind: "end slice", plane: plane.index, frame, ventricle, include: !holds(labelsOf(plane), ventricle) });
  };
}
for (const event of ["ED", "ES"]) $(`set-${event}`).onclick = () => addStep({ kind: "phase", event, frame: shown.moments[moment].frame });
$("handing").onclose = () => catchUp();
$("correct").onclick = toggleEditor;
$("undo").onclick = () => undo(true);
$("redo").onclick = () => undo(false);
$("reset").onclick = () => addStep({ kind: "reset" });
$("hand").onclick = handOff;
$("labels").onclick = () => chosen("tool") === "look" && choose("tool", "brush");
$("tools").oninput = () => (stale = true);
