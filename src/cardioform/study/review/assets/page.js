// The list, the subject on show, decisions, and the keys.

const REASONS = ["Image artefact", "Heart not wholly imaged", "Wrong masks", "Wrong series or view", "Poor fit"];
const SEARCH_MS = 150, LOOK_AGAIN_MS = 4000;
let rows = [], wanted = null, ahead = null, listing = 0, searchTimer, total = 0;

const count = (number) => number.toLocaleString("en");
const ready = () => Boolean(shown && shown.entry.subject === wanted);
const placeOf = (subject) => rows.findIndex((row) => row.subject === subject);

function badges({ status, corrected, decision }) {
  const words = [status !== "ok" && status, corrected && "corrected", decision && `${decision}ed`].filter(Boolean);
  return words.map((word) => element("span", { className: `badge ${word}` }, word));
}

function line(row) {
  const onclick = (event) => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    open(row.subject);
  };
  return element("li", {}, element("a", { href: `#${encodeURIComponent(row.subject)}`, ariaCurrent: row.subject === wanted, onclick },
    element("span", { className: "row" }, element("b", { title: row.subject }, row.subject), element("span", {}, ...badges(row))),
    element("span", { className: "small" }, row.reason || row.doubt)));
}

function showCounts(counts) {
  total = counts.all;
  Object.assign($("progress"), { max: counts.all || 1, value: counts.all - counts.undecided });
  $("tally").textContent = `${count(counts.all - counts.undecided)} of ${count(counts.all)} decided`;
  for (const option of $("show").options) option.textContent = `${(option.dataset.name ??= option.textContent)} (${count(counts[option.value])})`;
}

// A subject that is decided keeps its line until the list is asked for again, so that one can step back to it.
async function list(more = false) {
  const turn = ++listing, query = { search: $("search").value, show: $("show").value, after: more ? rows.at(-1).rank : -1 };
  const answer = await tryTo("list", query);
  if (!answer || turn !== listing) return;
  const added = more ? answer.rows.filter((row) => placeOf(row.subject) < 0) : answer.rows;
  rows = more ? [...rows, ...added] : added;
  $("rows")[more ? "append" : "replaceChildren"](...added.map(line));
  if (!more) $("scroller").scrollTop = 0;
  $("cohort").textContent = answer.cohort + (answer.synthetic ? " (synthetic)" : "");
  $("none").hidden = rows.length > 0;
  $("more").hidden = !answer.more;
  showCounts(answer.counts);
}

function note({ entry, counts }) {
  const place = placeOf(entry.subject);
  if (place >= 0) $("rows").children[place].replaceWith(line((rows[place] = entry)));
  if (counts) showCounts(counts);
  if (shown?.entry.subject === entry.subject) {
    shown.entry = entry;
    showHeader();
  }
}

function showHeader() {
  const { entry, message, notes, fixed } = shown;
  const notice = (text, kind = "") => text && element("p", { className: `notice ${kind}` }, text);
  $("name").textContent = entry.subject;
  document.title = `${entry.subject} · Review · Cardioform`;
  $("badges").replaceChildren(...badges(entry));
  $("clear").hidden = !entry.decision;
  $("notices").replaceChildren(...[
    entry.decision === "reject" && notice(`Rejected${entry.reason ? `: ${entry.reason}` : "."}`, "failed"),
    notice(message || entry.doubt, entry.status),
    ...notes.map((text) => notice(text, "warning")),
    fixed && notice(`It cannot be corrected here. ${fixed}`),
    !shown.planes.length && notice(shown.heart ? "It was not made from images or masks, so it has no slices." : shown.images),
  ].filter(Boolean));
}

async function fetchSubject(subject, earlier, more = {}) {
  const answer = await tryTo("subject", { subject, film: earlier?.film ?? "", ...more });
  return answer && unpackSubject(answer, earlier);
}

function present(subject) {
  const { event, number } = shown?.moments[moment] ?? {}, same = shown?.entry.subject === subject.entry.subject;
  const alike = same && shown.film === subject.film;
  shown = subject;
  // Another subject opens at the same phase, and more images of this one at the same frame.
  const at = same && number ? shown.moments.findIndex((each) => each.number === number) : momentOf(event ?? "ED");
  if (!alike) moment = Math.max(at, 0);
  note(subject);
  showPlanes();
  if (!alike) edit(same && editing < shown.planes.length ? editing : null);
  showHeart();
  layOutTiles();
  if (subject.searching) setTimeout(() => shown === subject && editing === null && catchUp(), LOOK_AGAIN_MS);
}

async function open(subject) {
  if (stroke) return;
  wanted = subject;
  history.replaceState(null, "", `#${encodeURIComponent(subject)}`);
  document.body.dataset.screen = "subject";
  Object.assign(document.querySelector("main"), { hidden: false, ariaBusy: true });
  [...$("rows").children].forEach((item, place) => (item.firstChild.ariaCurrent = rows[place].subject === subject));
  $("rows").children[placeOf(subject)]?.scrollIntoView({ block: "nearest" });
  if (!shown) $("name").textContent = subject;
  const fetched = ahead?.subject === subject && ahead.found, found = fetched || (await fetchSubject(subject, null, { quick: 1 }));
  if (wanted !== subject) return;
  if (!found) return void (wanted = null);
  if (fetched) Object.assign(found, { counts: null, entry: rows[placeOf(subject)] ?? found.entry });
  if (editing !== null && !matchMedia("(prefers-reduced-motion: reduce)").matches) play(true);
  [redoable, $("saved").textContent, ahead] = [[], "", null];
  scrollTo(0, 0);
  present(found);
  document.querySelector("main").ariaBusy = false;
  if (found.early) await reload(subject);
  if (found.pending) settle(subject, edits);
  if (placeOf(subject) > rows.length - 10 && !$("more").hidden) await list(true);
  const next = wanted === subject && (following(true) ?? following(false));
  if (next) {
    const own = (ahead = { subject: next });
    own.found = await fetchSubject(next);
  }
  if (wanted === subject) showLater(subject);
}

// Shows the subject as the server now has it, unless a stroke that it does not know of has been begun meanwhile.
async function reload(subject) {
  const turn = edits;
  if (shown?.entry.subject !== subject) return void tryTo("entry", { subject }).then((answer) => answer && note(answer));
  const found = await fetchSubject(subject, shown);
  if (!found || turn !== edits || stroke || outbox.some(({ path }) => path !== "decide") || wanted !== subject) return false;
  present(found);
  return true;
}

// Another tab, or ITK-SNAP, may have changed the subject.
async function catchUp() {
  ahead = null;
  if (!ready() || outbox.length || !(await reload(wanted))) return;
  if (shown.pending) settle(wanted, edits);
  else showLater(wanted);
}

function following(undecided) {
  return rows.slice(placeOf(wanted) + 1).find((row) => !(undecided && row.decision))?.subject;
}

function step(by) {
  const next = rows[placeOf(wanted) + by];
  if (next) open(next.subject);
}

// No key decides on a subject that is not yet on the screen.
async function decide(decision, reason = "") {
  if (!ready() || stroke) return;
  const { entry } = shown, { subject } = entry, next = decision && following(true);
  note({ entry: { ...entry, decision, reason } });
  const saving = send("decide", { subject, decision, reason, replaces: [entry.decision, entry.reason] });
  if (next) open(next);
  const answer = await saving, now = answer.error ? await ask("entry", { subject }).catch(() => ({})) : answer;
  if (now.entry) note(now);
  if (answer.error) return;
  const last = decision && !next ? (answer.counts.undecided ? " That was the last in this list." : ` All ${count(total)} are decided.`) : "";
  const still = decision === "accept" && entry.status === "failed" ? ", but has failed, and stays out of the results" : "";
  say(`${subject} is ${decision ? `${decision}ed` : "undecided again"}${still}.${last}`);
}

function askReason() {
  if (!ready()) return;
  $("reason").value = shown.entry.reason;
  $("rejecting").showModal();
}

function rejectFor(reason) {
  $("rejecting").close();
  decide("reject", reason);
}

// A key presses its button, and so does nothing while that is disabled.
const press = (id) => () => !$(id).matches(":disabled") && $(id).click();
const resize = (by) => () => { $("size").stepUp(by); stale = true; };
const turnSlice = (by) => () => edit(Math.min(Math.max(editing + by, 0), shown.planes.length - 1));
const KEYS = {
  a: () => decide("accept"), r: askReason, u: () => decide(""), j: () => step(1), k: () => step(-1),
  " ": () => play(!playing), ArrowLeft: () => goTo(moment - 1), ArrowRight: () => goTo(moment + 1),
  d: press("to-ED"), s: press("to-ES"), m: press("masks"), f: press("surfaces"), c: () => ready() && toggleEditor(),
  "/": () => $("search").focus(), "?": press("keys"),
  ...Object.fromEntries(REASONS.map((reason, index) => [index + 1, () => decide("reject", reason)])),
};
const EDITOR_KEYS = {
  ...Object.fromEntries([0, 1, 2, 3, 4, 5].map((label) => [label, () => label < 4 && choose("label", label)])),
  t: () => choose("tool", chosen("tool") === "brush" ? "outline" : "brush"), "[": resize(-1), "]": resize(1),
  l: press("end-lv"), v: press("end-rv"), D: press("set-ED"), S: press("set-ES"),
  ArrowUp: turnSlice(-1), ArrowDown: turnSlice(1), Escape: () => edit(null),
  "+": () => zoomBy(1.25), "=": () => zoomBy(1.25), "-": () => zoomBy(0.8),
};

addEventListener("keydown", (event) => {
  const { target, shiftKey } = event, key = /^[a-z]$/i.test(event.key) ? event.key[shiftKey ? "toUpperCase" : "toLowerCase"]() : event.key;
  if (event.defaultPrevented || document.querySelector("dialog[open]") || target.matches("[type=search], select") || stroke) return;
  const command = event.ctrlKey || event.metaKey;
  if (command && key.toLowerCase() === "z" && ready() && editing !== null) return event.preventDefault(), undo(!shiftKey);
  // What was reached with Tab keeps the keys that work it.
  const own = target.matches("[type=range], [type=radio]") ? /^Arrow/ : target.matches("button, input, summary") ? /^ $/ : null;
  if (command || event.altKey || (own?.test(key) && target === tabbedTo)) return;
  const action = (ready() && editing !== null && EDITOR_KEYS[key]) || KEYS[key];
  if (!action || (!shown && key !== "/")) return;
  event.preventDefault();
  if (key === " ") target.blur?.();
  if (!event.repeat || /^(Arrow|[[\]jk])/.test(key)) action();
  if (shown?.moments.length) drawMoment();  // The next key must find the buttons as they now are.
});

let tabbedTo = null;
addEventListener("keyup", (event) => event.key === "Tab" && (tabbedTo = document.activeElement));
addEventListener("pointerdown", () => (tabbedTo = null));
addEventListener("focus", catchUp);
addEventListener("hashchange", () => location.hash && open(decodeURIComponent(location.hash.slice(1))));
for (const button of document.querySelectorAll("[data-close]")) button.onclick = () => button.closest("dialog").close();
$("reasons").append(...REASONS.map((reason, index) => element("button", { type: "button", onclick: () => rejectFor(reason) }, element("kbd", {}, index + 1), reason)));
$("rejecting").firstElementChild.onsubmit = (event) => { event.preventDefault(); rejectFor($("reason").value.trim().split(/\s+/).join(" ")); };
$("reason").onkeydown = (event) => {
  if ($("reason").value || !REASONS[event.key - 1]) return;
  event.preventDefault();
  rejectFor(REASONS[event.key - 1]);
};
$("search").oninput = () => { clearTimeout(searchTimer); searchTimer = setTimeout(list, SEARCH_MS); };
$("search").onkeydown = async ({ key }) => {
  if (key === "Enter") {
    clearTimeout(searchTimer);
    await list();
    if (rows.length) open(rows[0].subject);
  }
  if (key === "Enter" || key === "Escape") $("search").blur();
};
$("show").onchange = () => { if (tabbedTo !== $("show")) $("show").blur(); list(); };
$("more").onclick = () => list(true);
$("back").onclick = () => { document.body.dataset.screen = "list"; $("rows").children[placeOf(wanted)]?.scrollIntoView({ block: "center" }); };
$("previous").onclick = () => step(-1);
$("next").onclick = () => step(1);
$("accept").onclick = () => decide("accept");
$("reject").onclick = askReason;
$("clear").onclick = () => decide("");
$("keys").onclick = () => $("help").showModal();
new IntersectionObserver(([{ isIntersecting }]) => isIntersecting && list(true)).observe($("more"));

await sendLeftovers();
await list();
if (!rows.length) {
  $("show").value = "all";
  await list();
}
if (location.hash) open(decodeURIComponent(location.hash.slice(1)));
else if (rows.length && innerWidth > 760) open(rows[0].subject);
