// Beside and below the slices: the heart in 3D, its measures and curves, and what later commands made of it.

const CHART = { width: 280, height: 156, left: 32, right: 8, top: 16, bottom: 24 };
const SURFACE_INKS = { lv: "#c23b4b", rv: "#2b6cb0" };
let heartAt = { from: 0, to: 0, now: null };

// The report's viewer. Its markup holds no text of a user's.
async function mountViewer(holder, markup) {
  holder.innerHTML = markup;
  const figure = holder.firstElementChild;
  await showViewer(figure).catch((error) => figure.replaceChildren(element("p", { className: "small" }, `It cannot be drawn in 3D: ${error.message}.`)));
}

// With ED and ES alone to play, the heart goes from one to the other over a while, of which this `share` has passed.
function moveHeart(share) {
  const range = $("heart").querySelector("[type=range]"), { moments } = shown;
  const apart = (at) => Math.min(Math.abs(at - moment), moments.length - Math.abs(at - moment));
  const nearest = [...moments.keys()].filter((at) => moments[at].shell !== null).sort((a, b) => apart(a) - apart(b))[0];
  if (!range || nearest === undefined) return;
  if (moments[nearest].shell !== heartAt.to) heartAt = { ...heartAt, from: heartAt.to, to: moments[nearest].shell };
  const now = heartAt.from + share * (heartAt.to - heartAt.from);
  if (now === heartAt.now) return;
  range.value = heartAt.now = now;
  range.dispatchEvent(new Event("input"));
}

const card = (title, ...children) => element("section", {}, element("h2", {}, title), ...children);
const small = (...children) => element("p", { className: "small" }, ...children);
const figures = (value) => (value === null ? "–" : value.toFixed(Math.abs(value) < 1.5 ? 2 : 1));
const signed = (value) => `${value < 0 ? "−" : "+"}${Math.abs(value).toFixed(2)}`;

function measureTable(measures) {
  return element("table", { className: "measures" }, ...measures.map(([title, value, was]) => element("tr", {},
    element("td", {}, title),
    element("td", { className: "was" }, was !== null && figures(was) !== figures(value) && `${figures(was)} →`),
    element("td", {}, figures(value)))));
}

function drawn(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

const chartX = (at) => CHART.left + ((CHART.width - CHART.left - CHART.right) * at) / (shown.moments.length - 1);

// Curves through the beat, each given as its column, label and colour. A click goes to that frame.
function chart(title, lines) {
  const { moments, heart: { curves } } = shown;
  lines = lines.filter(([column]) => curves[column].some((value) => value !== null));
  const values = lines.flatMap(([column]) => curves[column]).filter((value) => value !== null);
  const span = Math.max(0, ...values) - Math.min(0, ...values), step = [1, 2, 5, 10, 20, 50, 100, 200, 500].find((size) => span / size <= 4.5);
  const low = step * Math.floor(Math.min(0, ...values) / step + 0.1), high = step * Math.ceil(Math.max(0, ...values) / step - 0.1);
  const bottom = CHART.height - CHART.bottom, y = (value) => bottom - ((bottom - CHART.top) * (value - low)) / (high - low || 1);
  const svg = drawn("svg", { class: "chart", viewBox: `0 0 ${CHART.width} ${CHART.height}`, role: "img", "aria-label": title });
  for (let value = low; value <= high; value += step) {
    svg.append(drawn("path", { d: `M${CHART.left} ${y(value)}H${CHART.width - CHART.right}`, stroke: "#e6e9ef" }),
      drawn("text", { x: CHART.left - 7, y: y(value) + 4, "text-anchor": "end" }, value));
  }
  for (const [column, , colour] of lines) {
    const points = moments.map(({ shell }, at) => (curves[column][shell] ?? null) !== null && [chartX(at), y(curves[column][shell])]);
    const d = points.map((point, at) => (point ? `${points[at - 1] ? "L" : "M"}${point}` : "")).join("");
    svg.append(drawn("path", { d, fill: "none", stroke: colour, "stroke-width": 2, "stroke-linejoin": "round" }));
    points.forEach((point, at) => point && moments[at].event && svg.append(drawn("circle", { cx: point[0], cy: point[1], r: 3.5, fill: colour })));
  }
  moments.forEach(({ number, event }, at) => {
    if (event) svg.append(drawn("text", { x: chartX(at), y: 10, "text-anchor": "middle", "font-weight": 600 }, event));
    if (number % (moments.length > 40 ? 10 : 5) === 0) svg.append(drawn("text", { x: chartX(at), y: bottom + 19, "text-anchor": "middle" }, number));
  });
  svg.append(drawn("text", { x: 0, y: bottom + 19 }, "Frame"), drawn("path", { class: "now", d: `M0 ${CHART.top}V${bottom}`, stroke: "#1c2430" }));
  svg.onclick = ({ clientX }) => {
    const box = svg.getBoundingClientRect(), x = ((clientX - box.left) * CHART.width) / box.width;
    goTo(Math.round(Math.min(Math.max((x - chartX(0)) / (chartX(1) - chartX(0)), 0), moments.length - 1)));
  };
  const names = lines.map(([, label, colour]) => element("span", { style: `color: ${colour}` }, ` ${label}`));
  return [element("h2", {}, `${title}:`, ...names), svg];
}

function markCharts() {
  for (const mark of document.querySelectorAll(".chart .now")) mark.setAttribute("transform", `translate(${chartX(moment)})`);
}

function showHeart() {
  const { heart, details } = shown, beats = heart?.stops > 2;
  heartAt.now = null;
  $("simulated").replaceChildren();
  if (heart) mountViewer($("heart"), heart.viewer);
  else $("heart").replaceChildren();
  $("numbers").replaceChildren(...(heart ? [measureTable(heart.measures)] : []));
  $("volumes").replaceChildren(...(beats ? chart("Volume, mL", [["lv_ml", "LV", SURFACE_INKS.lv], ["rv_ml", "RV", SURFACE_INKS.rv]]) : []));
  const rows = details.map((cells) => element("tr", {}, ...cells.map((cell) => element("td", {}, cell))));
  $("cells").replaceChildren(...rows);
  $("hints").replaceChildren();
  $("later").replaceChildren(...[
    beats && element("section", {}, ...chart("LV strain, %", [["lv_gcs_pct", "circumferential", SURFACE_INKS.lv], ["lv_gls_pct", "longitudinal", "#7d5ba6"]])),
    heart?.more.length && card("More measures", measureTable(heart.more)),
  ].filter(Boolean));
}

function riskCard({ command, stale: outOfDate, score, probability, predicted, outcome, driver, rv, message, bullseye }) {
  const title = command === "predict" ? "Predicted risk" : "Score in the evaluation";
  if (outOfDate) return card(title, small(outOfDate));
  const percent = probability === null ? "" : `${(100 * probability).toFixed(probability < 0.1 ? 1 : 0)}%`;
  const named = /^-?\d+\.\d+$/.test(predicted) ? figures(Number(predicted)) : predicted;
  const headline = [named, percent].filter(Boolean).join(", ") || (score === null ? "None" : signed(score));
  return card(title,
    element("p", {}, element("b", { className: "large" }, headline), ` ${outcome || "on a log scale, against the training subjects"}`),
    bullseye && element("img", { src: bullseye, alt: "What each AHA segment adds to the score" }),
    small(driver && `Strongest region: ${driver}. `, rv !== null && `The RV adds ${signed(rv)}. `, message));
}

function simulationCards({ stale: outOfDate, values, sheet, viewer }) {
  if (outOfDate) return [card("Simulated activation and ECG", small(outOfDate))];
  const holder = element("div"), known = [["QRS", "qrs_ms", " ms"], ["QT", "qt_ms", " ms"], ["axis", "axis_deg", "°"]].filter(([, key]) => Number.isFinite(values[key]));
  const summary = known.map(([name, key, unit]) => `${name} ${values[key].toFixed(0)}${unit}`).join(", ");
  const cards = [
    viewer && card("Simulated activation", holder),
    card("Simulated ECG", sheet && element("img", { src: sheet, alt: "The 12-lead sheet" }), small(`${summary}. Conduction: ${values.conduction}.`)),
  ].filter(Boolean);
  if (viewer) queueMicrotask(() => mountViewer(holder, viewer));
  return cards;
}

// These take longer to read, so the slices do not wait for them.
async function showLater(subject) {
  const asked = shown, later = shown?.entry.subject === subject && shown.heart && (await tryTo("later", { subject }));
  if (!later || shown !== asked) return;
  const absent = [!later.risks.length && ["its risk", "predict COHORT"], !later.simulation && ["its activation and ECG", "simulate COHORT -o COHORT/simulation"]];
  const hints = absent.filter(Boolean).map(([what, command]) => small(`To see ${what} here: `, element("code", {}, `cardioform ${command}`)));
  $("hints").replaceChildren(...hints);
  $("simulated").replaceChildren(...(later.simulation ? simulationCards(later.simulation) : []));
  for (const old of $("later").querySelectorAll(".risk")) old.remove();
  $("later").append(...later.risks.map((risk) => Object.assign(riskCard(risk), { className: "risk" })));
}
