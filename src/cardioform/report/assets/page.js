// The page's one choice of subject, and when figures are drawn. All are unpacked at the start, so that printing, which
// cannot wait, finds them ready. Each is drawn only when it nears the window.

const page = { subject: null, choose };
const parts = new Map(), near = new Set(), bar = document.getElementById("choice");
let choice;

async function setUpPicture(figure) {
  const image = figure.querySelector("img");
  async function unpack(text) {
    const source = URL.createObjectURL(new Blob([await inflate(text).blob()], { type: image.dataset.type }));
    const ready = Object.assign(image.cloneNode(), { src: source });
    await ready.decode();
    return ready;
  }
  function put(ready) {
    const shown = figure.querySelector("img");
    URL.revokeObjectURL(shown.src);
    shown.replaceWith(ready);
  }
  return { unpack, put };
}

async function setUpViewer(figure) {
  const viewer = await showViewer(figure);
  return { draw: viewer.draw, viewer };
}

// Gives a figure what it shows of this subject, and says whether it has anything.
async function fill(figure, { viewer, unpack, put }, subject) {
  if (viewer) {
    const index = viewer.labels.indexOf(subject);
    if (index >= 0) await viewer.choose(index);
    return index >= 0;
  }
  const packed = [...figure.querySelectorAll("script")].find((each) => (each.dataset.subject ?? subject) === subject);
  const unpacked = packed && (await unpack(packed.textContent));
  if (packed && (subject === page.subject || !figure.querySelector(".missing"))) {
    put(unpacked);
    figure.querySelector("figcaption span").textContent = packed.dataset.caption ?? "";
  }
  return Boolean(packed);
}

async function follow(figure, part, turn) {
  const { subject } = page, missing = figure.querySelector(".missing");
  part.follow?.(subject, turn);
  if (missing) {
    const has = await fill(figure, part, subject);
    if (subject !== page.subject) return;
    figure.classList.toggle("absent", !has);
    figure.querySelector(".whose").textContent = subject;
    missing.textContent = page.drawn.has(subject) ? missing.dataset.text : "Not drawn on this page.";
  }
  draw(figure);
}

function draw(figure, anywhere = false) {
  const part = parts.get(figure);
  if (!part || (part.draw && !((anywhere || near.has(figure)) && figure.checkVisibility()))) return;
  if (!figure.classList.contains("absent")) part.draw?.();
  figure.dataset.shown = "";
}

function quoted(word) {
  return /^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", `'"'"'`)}'`;
}

function showChoice(subject) {
  const list = bar.querySelector("select"), drawn = page.drawn.has(subject), failure = choice.failed.get(subject);
  page.subject = subject;
  list.querySelector("[data-absent]")?.remove();
  if (!drawn) list.appendChild(new Option(subject, subject)).dataset.absent = "";
  list.value = subject;
  const command = drawn || failure !== undefined || !choice.command ? "" : `${choice.command} --show=${quoted(subject)}`;
  const words = drawn ? "" : failure ?? `Not drawn here.${command && " To draw it, run this in the cohort's folder:"}`;
  bar.querySelector("p span").textContent = words;
  bar.querySelector("code").textContent = command;
}

async function choose(subject) {
  if (!bar) return;
  showChoice(subject);
  await Promise.all([...parts].map(([figure, part]) => follow(figure, part, true)));
  if (subject === page.subject) document.body.dataset.subject = subject;
}

async function setUpChoice() {
  choice = await inflate(bar.querySelector("script").textContent).json();
  choice.failed = new Map(choice.failed);
  page.drawn = new Map(choice.drawn);
  const list = bar.querySelector("select"), subjects = [...page.drawn.keys()].sort();
  for (const subject of subjects) list.add(new Option(page.drawn.get(subject), subject));
  list.onchange = () => choose(list.value);
  onStep(bar, (step) => subjects.length && choose(subjects.at((Math.max(subjects.indexOf(page.subject), -step) + step) % subjects.length)));
  if (subjects.length) showChoice(choice.drawn[0][0]);
}

const SET_UP = { chart: setUpChart, pages: setUpPages, picture: setUpPicture, viewer: setUpViewer, table: () => ({}) };

async function setUp(figure) {
  try {
    const part = await SET_UP[figure.dataset.kind](figure, page);
    if (part.unpack && !figure.querySelector(".missing")) await fill(figure, part, null);
    parts.set(figure, part);
    await follow(figure, part, false);
  } catch (error) {
    figure.querySelector("figcaption").textContent = `This cannot be drawn: ${error.message}. See the figures folder.`;
    console.error(error);
  }
}

const drawAll = (anywhere) => parts.forEach((_, figure) => draw(figure, anywhere));
const watcher = new IntersectionObserver((entries) => {
  for (const { target, isIntersecting } of entries) {
    near[isIntersecting ? "add" : "delete"](target);
    draw(target);
  }
}, { rootMargin: "400px" });

let folded = [];
addEventListener("beforeprint", () => {
  folded.push(...document.querySelectorAll("details:not([open])"));
  for (const details of folded) details.open = true;
  document.body.classList.add("printing");
  drawAll(true);
});
addEventListener("afterprint", () => {
  for (const details of folded.splice(0)) details.open = false;
  document.body.classList.remove("printing");
  drawAll();
});
addEventListener("resize", () => drawAll());
addEventListener("toggle", () => drawAll(), true);
for (const link of document.querySelectorAll("a[href^='#section']")) {
  link.onclick = () => { document.querySelector(`${link.hash} > details`).open = true; };
}

// An open frame holds back the page's load event, which a browser waits for before it prints.
const hold = document.body.appendChild(Object.assign(document.createElement("iframe"), { hidden: true }));
hold.contentDocument.open();
try {
  if (bar) await setUpChoice();
  const figures = [...document.querySelectorAll("figure")];
  for (const figure of figures) watcher.observe(figure);
  await Promise.all(figures.map(setUp));
  document.body.dataset.subject = page.subject ?? "";
} finally {
  hold.contentDocument.close();
  hold.remove();
}
