// Every plane of the subject on show, playing under its masks and the fitted surfaces. content.py makes the data.

const COLOURS = { 1: "#ff4d5a", 2: "#ffc846", 3: "#50a0ff", 4: "#c77dff", lv_endo: "#ff4d5a", lv_epi: "#ffc846", rv_endo: "#50a0ff" };
const CURVE_STEPS = 8, BEAT_MS = 1100, SLOWEST_MS = 600;
let shown = null, moment = 0, playing = !matchMedia("(prefers-reduced-motion: reduce)").matches, movedAt = 0, stale = true;

// The subject's data, ready to draw. It takes over the pictures and the orientation of an `earlier` copy.
async function unpackSubject(subject, earlier) {
  subject.pictures = subject.pictures ? await Promise.all(subject.pictures.map(unpackPicture)) : earlier.pictures;
  await Promise.all(subject.planes.map(async (plane) => {
    plane.labels &&= new Uint8Array(await inflate(plane.labels).arrayBuffer());
    plane.paths = new Map();
  }));
  if (earlier?.film === subject.film) {
    subject.planes = earlier.planes.map(({ index, matrix, fieldMm, title }) =>
      ({ ...subject.planes.find((plane) => plane.index === index), matrix, fieldMm, title }));
  }
  const pictured = new Set(subject.pictures.flatMap((picture) => picture?.moments ?? []));
  subject.played = [...subject.moments.keys()].filter((at) => !pictured.size || pictured.has(at));
  return subject;
}

async function unpackPicture(picture) {
  if (!picture) return null;
  const letters = atob(picture.jpeg), bytes = new Uint8Array(letters.length);
  for (let i = 0; i < bytes.length; i++) bytes[i] = letters.charCodeAt(i);
  return { ...picture, jpeg: null, bitmap: await createImageBitmap(new Blob([bytes], { type: "image/jpeg" })) };
}

// A plane's pixels at this moment, or nothing where it has no masks.
function labelsOf(plane) {
  const { frame } = shown.moments[moment], size = plane.shape[0] * plane.shape[1];
  return plane.frames.includes(frame) ? plane.labels.subarray(frame * size, (frame + 1) * size) : null;
}

function maskPaths(plane, labels) {
  if (plane.paths.has(moment)) return plane.paths.get(moment);
  const paths = {}, width = plane.shape[1];
  for (let start = 0, end = 1; start < labels.length; start = end++) {
    while (end % width && labels[end] === labels[start]) end++;
    if (labels[start]) (paths[labels[start]] ??= new Path2D()).rect(start % width, Math.floor(start / width), end - start, 1);
  }
  plane.paths.set(moment, paths);
  return paths;
}

// From a plane's pixels to a canvas's.
function placement(canvas, plane, { zoom, x, y } = { zoom: 1, x: 0, y: 0 }) {
  const scale = (zoom * Math.min(canvas.width, canvas.height)) / plane.fieldMm;
  return new DOMMatrix().translate(canvas.width / 2, canvas.height / 2).scale(scale).translate(x, y).multiply(new DOMMatrix(plane.matrix));
}

function drawPlane(canvas, plane, look) {
  const [width, height] = [canvas.clientWidth, canvas.clientHeight].map((side) => Math.round(side * devicePixelRatio));
  if (width && height && (canvas.width !== width || canvas.height !== height)) Object.assign(canvas, { width, height });
  const pen = canvas.getContext("2d"), matrix = placement(canvas, plane, look), [rows, columns] = plane.shape;
  const picture = shown.pictures[plane.index], place = picture?.moments.indexOf(moment) ?? -1, labels = labelsOf(plane);
  pen.reset();
  pen.fillRect(0, 0, canvas.width, canvas.height);
  pen.setTransform(matrix);
  if (place >= 0) {
    const from = [(place % picture.columns) * columns, Math.floor(place / picture.columns) * rows, columns, rows];
    pen.globalCompositeOperation = "lighter";
    for (let light = 1 + $("light").valueAsNumber; light > 0; light--) {
      pen.globalAlpha = Math.min(light, 1);
      pen.drawImage(picture.bitmap, ...from, 0, 0, columns, rows);
    }
    pen.globalCompositeOperation = "source-over";
  }
  pen.globalAlpha = place >= 0 ? 0.27 : 0.5;
  for (const [label, path] of Object.entries(labels && $("masks").checked ? maskPaths(plane, labels) : {})) {
    pen.fillStyle = COLOURS[label];
    pen.fill(path);
  }
  Object.assign(pen, { globalAlpha: 1, lineWidth: ((look ? 1.6 : 1.2) * devicePixelRatio) / Math.hypot(matrix.a, matrix.b), lineJoin: "round" });
  for (const { surface, closed, points } of ($("surfaces").checked && plane.curves[shown.moments[moment].shell]) || []) {
    pen.beginPath();
    for (let i = 0; i < points.length; i += 2) pen.lineTo(points[i] / CURVE_STEPS, points[i + 1] / CURVE_STEPS);
    if (closed) pen.closePath();
    pen.strokeStyle = COLOURS[surface];
    pen.stroke();
  }
  return pen;
}

function showPlanes() {
  const tiles = $("tiles");
  if (tiles.dataset.of !== shown.entry.subject + shown.film) {
    tiles.dataset.of = shown.entry.subject + shown.film;
    tiles.replaceChildren(...shown.planes.map((plane, place) =>
      element("button", { onclick: () => edit(place) }, element("canvas"), element("span", {}, ...tileTitle(plane)))));
  }
  $("cine").hidden = !shown.planes.length;
  $("key").hidden = !shown.grid;
  $("images").textContent = shown.images;
  $("moment").max = Math.max(shown.moments.length - 1, 0);
  for (const event of ["ED", "ES"]) $(`to-${event}`).disabled = momentOf(event) < 0;
}

// The strip below an open slice has room for the number alone.
function tileTitle({ title }) {
  const [, before, short, after] = title.match(/^(Slice |Series )?([^ -]*)(.*)$/);
  return [before && element("em", {}, before), short, element("em", {}, after)];
}

// As large as lets all of them be seen at once, down to a size at which a contour can still be judged.
function layOutTiles() {
  const { width, top } = $("tiles").getBoundingClientRect(), height = innerHeight - top - scrollY - 48;
  let columns = Math.max(2, Math.ceil(width / 420));
  while (Math.ceil((shown?.planes.length ?? 0) / columns) * (width / columns) > height && width / (columns + 1) > 140) columns++;
  $("tiles").style.setProperty("--columns", columns);
  stale = true;
}

const momentOf = (event) => shown.moments.findIndex((each) => each.event === event);

function goTo(at) {
  if (!shown?.moments.length) return;
  moment = (at + shown.moments.length) % shown.moments.length;
  play(false);
}

function play(wanted) {
  playing = wanted;
  stale = true;
}

function tick(now) {
  requestAnimationFrame(tick);
  if (!shown?.moments.length) return;
  const { played, moments } = shown;
  // Where a cine has masks at ED and ES alone, it rests on those.
  const rests = moments[moment].event && moments.some(({ frame }) => frame === null) && shown.grid;
  const pause = rests ? SLOWEST_MS : Math.min(BEAT_MS / played.length, SLOWEST_MS);
  if (playing && now - movedAt >= pause) {
    moment = played.find((at) => at > moment) ?? played[0];
    movedAt = now - Math.min(now - movedAt - pause, 20);
    stale = true;
  }
  moveHeart(playing && played.length <= 2 ? Math.min((now - movedAt) / pause * 2, 1) : 1);
  if (stale) drawMoment();
}

function drawMoment() {
  stale = false;
  const { number, event } = shown.moments[moment];
  $("play").textContent = playing ? "Pause" : "Play";
  $("moment").value = moment;
  $("frame").value = [number && `Frame ${number}`, event].filter(Boolean).join(" · ");
  shown.planes.forEach((plane, place) => drawPlane($("tiles").children[place].firstChild, plane));
  drawEditor();
  markCharts();
}

$("play").onclick = () => play(!playing);
$("moment").oninput = () => goTo($("moment").valueAsNumber);
for (const event of ["ED", "ES"]) $(`to-${event}`).onclick = () => goTo(momentOf(event));
for (const id of ["masks", "surfaces", "light"]) $(id).oninput = () => (stale = true);
addEventListener("resize", layOutTiles);
requestAnimationFrame(tick);
