// Plotly charts, with the chosen subject ringed, and grids that fold on a phone.

const NARROW_PX = 560, GRID_ROW_PX = 190;
let plotlyText;

// A grid of panels, laid out again two across.
function twoAcross(layout) {
  const names = Object.keys(layout).filter((key) => /^xaxis\d*$/.test(key)).map((key) => key.slice(5)).sort((a, b) => a - b);
  if (names.length < 3) return layout;
  const rows = Math.ceil(names.length / 2), folded = { ...layout, height: 40 + GRID_ROW_PX * rows };
  names.forEach((name, i) => {
    const left = 0.59 * (i % 2), top = 1 - Math.floor(i / 2) / rows, up = layout[`yaxis${name}`];
    folded[`xaxis${name}`] = { ...layout[`xaxis${name}`], domain: [left, left + 0.41], nticks: 4 };
    folded[`yaxis${name}`] = { ...up, domain: [top - 0.68 / rows, top], title: i % 2 ? null : layout.yaxis.title };
  });
  return folded;
}

// A ring about the subject's dot, in any trace whose `customdata` names its subjects.
function rings(data, subject) {
  return data.flatMap(({ customdata, x, y }) => {
    const at = customdata?.indexOf(subject) ?? -1;
    const marker = { size: 18, symbol: "circle-open", color: "#1c2430", line: { width: 2.5 } };
    return at < 0 ? [] : [{ x: [x[at]], y: [y[at]], mode: "markers", marker, showlegend: false, hoverinfo: "skip" }];
  });
}

async function setUpChart(figure, page) {
  const library = await (plotlyText ??= inflate(document.getElementById("plotly-library").textContent).text());
  const holder = figure.querySelector(".chart");
  let chart, drawn = "";

  function draw() {
    const wanted = `${holder.clientWidth} ${page.subject}`;
    if (!chart || wanted === drawn) return;
    if (!window.Plotly) document.head.append(Object.assign(document.createElement("script"), { text: library }));
    const narrow = holder.clientWidth < NARROW_PX, touch = matchMedia("(any-pointer: coarse)").matches;
    const { data, layout } = structuredClone(chart), first = !holder.data;
    // With no drag mode, a swipe over a chart scrolls the page.
    const fitted = { ...(narrow ? twoAcross(layout) : layout), width: holder.clientWidth, template: TEMPLATE, dragmode: !touch && "zoom" };
    Plotly.react(holder, [...data, ...rings(data, page.subject)], fitted, { displayModeBar: false });
    if (first) holder.on("plotly_click", ({ points }) => points[0].customdata && page.choose(points[0].customdata));
    drawn = wanted;
  }

  return { draw, unpack: (text) => inflate(text).json(), put: (unpacked) => { chart = unpacked; drawn = ""; } };
}
