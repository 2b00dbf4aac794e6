// Each figure is unpacked and drawn only when it nears the window.

const PAGE_ROWS = 10;
let plotlyLoaded;

function onStep(figure, move) {
  for (const button of figure.querySelectorAll("[data-step]")) button.onclick = () => move(Number(button.dataset.step));
}

function unpackFigure(figure) {
  return inflate(figure.querySelector("script").textContent).json();
}

async function showChart(figure) {
  await (plotlyLoaded ??= inflate(document.getElementById("plotly-library").textContent).text().then((text) =>
    document.head.append(Object.assign(document.createElement("script"), { text }))));
  const { data, layout } = await unpackFigure(figure);
  const options = { responsive: true, displayModeBar: false };
  await Plotly.newPlot(figure.querySelector(".chart"), data, { ...layout, template: SHARED.template }, options);
}

async function showPages(figure) {
  const columns = await unpackFigure(figure), heads = [...figure.querySelectorAll("th")];
  const search = figure.querySelector("input"), body = figure.querySelector("tbody");
  const all = [...columns[0].keys()];
  let found = all, page = 0;

  function turnTo(wanted) {
    page = Math.max(0, Math.min(wanted, Math.ceil(found.length / PAGE_ROWS) - 1));
    const first = page * PAGE_ROWS, rows = found.slice(first, first + PAGE_ROWS);
    body.replaceChildren();
    for (const row of rows) {
      const line = body.insertRow();
      columns.forEach((column, i) => {
        Object.assign(line.insertCell(), { textContent: column[row], className: heads[i].className }).dataset.word = column[row];
      });
    }
    figure.querySelector("output").value = rows.length
      ? `${first + 1}–${first + rows.length} of ${found.length.toLocaleString("en")}` : "No rows";
  }

  search.oninput = () => {
    const sought = search.value.trim().toLowerCase();
    found = all.filter((row) => columns.some((column) => column[row].toLowerCase().includes(sought)));
    turnTo(0);
  };
  heads.forEach((head, i) => (head.onclick = () => {
    const sign = head.ariaSort === "ascending" ? -1 : 1;
    const keys = head.className ? columns[i].map((cell) => (cell ? Number(cell) : sign * Infinity)) : columns[i];
    all.sort((a, b) => sign * ((keys[a] > keys[b]) - (keys[a] < keys[b])));
    for (const other of heads) other.ariaSort = null;
    head.ariaSort = sign > 0 ? "ascending" : "descending";
    search.oninput();
  }));
  onStep(figure, (step) => turnTo(page + step));
  turnTo(0);
}

const SHOW = { chart: showChart, pages: showPages, viewer: showViewer };
const watcher = new IntersectionObserver((entries) => {
  for (const { target, isIntersecting } of entries) if (isIntersecting) show(target);
}, { rootMargin: "600px" });

async function show(figure) {
  watcher.unobserve(figure);
  try {
    await SHOW[figure.dataset.kind]?.(figure);
    figure.dataset.shown = "";
  } catch (error) {
    figure.querySelector("figcaption").textContent = `This cannot be drawn: ${error.message}. See the figures folder.`;
    throw error;
  }
}

for (const figure of document.querySelectorAll("figure")) watcher.observe(figure);
