// Tables to search, sort and page through. A row whose first column names a subject chooses that subject.

async function setUpPages(figure, page) {
  const { columns, pageRows, bySubject } = await inflate(figure.querySelector("script").textContent).json();
  const heads = [...figure.querySelectorAll("th")], search = figure.querySelector("input"), body = figure.querySelector("tbody");
  const all = [...columns[0].keys()], choosing = bySubject && page.drawn;
  let found = all, first = 0;

  function mark() {
    for (const line of body.rows) line.ariaCurrent = choosing && line.cells[0].textContent === page.subject ? "true" : null;
  }

  function turnTo(row) {
    first = Math.max(0, Math.min(row, found.length - 1));
    first -= first % pageRows;
    const rows = found.slice(first, first + pageRows);
    body.replaceChildren();
    for (const each of rows) {
      const line = body.insertRow(), subject = columns[0][each];
      columns.forEach((column, i) => {
        const text = column[each], { className } = heads[i];
        Object.assign(line.insertCell(), { textContent: text, className, title: className === "prose" ? text : "" }).dataset.word = i ? text : "";
      });
      if (!choosing) continue;
      const className = page.drawn.has(subject) ? "drawn" : "";
      line.cells[0].replaceChildren(Object.assign(document.createElement("button"), { textContent: subject, className }));
      line.onclick = () => page.choose(subject);
    }
    mark();
    const count = rows.length ? `${first + 1}–${first + rows.length} of ${found.length.toLocaleString("en")}` : "No rows";
    if (search) figure.querySelector("output").value = count;
  }

  function filter() {
    const sought = search?.value.trim().toLowerCase();
    found = sought ? all.filter((row) => columns.some((column) => column[row].toLowerCase().includes(sought))) : all;
    turnTo(0);
  }

  heads.forEach((head, i) => (head.onclick = () => {
    const sign = head.ariaSort === "ascending" ? -1 : 1, cells = columns[i];
    const keys = cells.map(head.classList.contains("number") ? Number : (cell) => cell.toLowerCase());
    // Empty cells go last either way.
    all.sort((a, b) => !cells[a] - !cells[b] || sign * ((keys[a] > keys[b]) - (keys[a] < keys[b])));
    for (const other of heads) other.ariaSort = null;
    head.ariaSort = sign > 0 ? "ascending" : "descending";
    filter();
  }));
  search?.addEventListener("input", filter);
  onStep(figure, (step) => turnTo(first + step * pageRows));
  turnTo(0);

  function follow(subject, turn) {
    const at = choosing && turn ? found.findIndex((row) => columns[0][row] === subject) : -1;
    if (at >= 0 && (at < first || at >= first + pageRows)) turnTo(at);
    else mark();
  }

  return { follow };
}
