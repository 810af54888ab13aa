// The case table and the contact sheet. What they show follows from the page's address alone.

const VERDICTS = ["fail", "warning", "incomplete", "pass"];
const FILTERS = ["text", "verdict", "check", "split", "bar"];
const PAGE_LENGTHS = { table: 25, sheet: 60 };
const FEW_CLASSES = 3;
const millilitres = new Intl.NumberFormat("en", { minimumSignificantDigits: 4, maximumSignificantDigits: 4 }).format;
const textOf = (cell) => (Array.isArray(cell) ? cell[0] : cell);

class Cases {
  constructor(data, change) {
    this.data = data;
    this.change = change;
    this.rows = data.rows.map((values, index) => {
      const [id, name, verdict, checks, cells, splits, files, moreFiles, notes, voxels, voxelSize, readable] = values;
      const own = { cells, splits: splits.map((number) => data.splits[number]), files, moreFiles, voxels, voxelSize };
      return { index, id, name: name || id, verdict, checks, notes, readable, ...own };
    });
    this.byId = new Map(this.rows.map((row) => [row.id, row]));
    this.hasVolumes = this.rows.some((row) => row.voxelSize);
    this.rows.sort((a, b) => VERDICTS.indexOf(a.verdict) - VERDICTS.indexOf(b.verdict));
    this.controls = [...byId("filters").querySelectorAll("[name]")];
    for (const control of this.controls) {
      control.addEventListener("input", () => change({ [control.name]: control.value, table: "", sheet: "" }));
    }
    byId("bar").addEventListener("click", () => change({ bar: "", table: "", sheet: "" }));
    byId("case-table").addEventListener("click", (event) => {
      if (!event.target.closest("a") && getSelection().isCollapsed) event.target.closest("tbody tr")?.querySelector("a").click();
    });
  }

  /** Each column gives a row's text, and what that sorts by. */
  columns(classes) {
    const own = (name, index) => ({ name, of: ({ cells: { [index]: cell } }) => (Array.isArray(cell) ? cell : [cell, cell]) });
    const size = (name, unit, scale, format) => ({
      name: `${name} (${unit})`,
      of: (row) => {
        const value = (row.voxels[this.data.classes.indexOf(name)] || 0) * scale(row);
        return 0 in row.voxels && scale(row) ? [value ? format(value) : "0", value] : ["", ""];
      },
      isFigure: true,
    });
    return [
      { name: "Case", of: (row) => [row.name, row.name] },
      { name: "Verdict", of: (row) => [row.verdict, VERDICTS.indexOf(row.verdict)] },
      ...(this.data.checks.length ? [{ name: "Checks", of: (row) => Array(2).fill(row.checks.join(" ")) }] : []),
      ...this.data.columns.map(own).map((column) => ({ ...column, isFigure: column.name.endsWith("intensity") })),
      ...classes.flatMap((name) => [
        size(name, "voxels", () => 1, figure),
        ...(this.hasVolumes ? [size(name, "mL", (row) => row.voxelSize, millilitres)] : []),
      ]),
    ];
  }

  show(state, { printing = false } = {}) {
    const key = JSON.stringify([printing, ...[...FILTERS, "class", "sort", "order", "table", "sheet"].map((name) => state[name])]);
    for (const control of this.controls) control.value = state[control.name] || "";
    if (key === this.key) return; // drawing the rows again would lose the focus
    this.key = key;
    const { classes } = this.data;
    const columns = this.columns(classes.includes(state.class) ? [state.class] : classes.length > FEW_CLASSES ? classes.slice(0, 1) : classes);
    const bar = byId(`bar-${state.bar}`);
    Object.assign(byId("bar"), { hidden: !bar, textContent: `${bar?.title} \u00d7` });
    this.shown = this.sorted(this.matching(state, bar), columns.find(({ name }) => name === state.sort), state.order);
    const table = byId("case-table");
    const focused = [...table.querySelectorAll("th button")].indexOf(document.activeElement);
    table.tHead.replaceChildren(element("tr", {}, ...columns.map((column) => this.heading(column, state))));
    table.querySelectorAll("th button")[focused]?.focus();
    const rows = this.page("table", this.shown, state, printing ? this.shown.length || 1 : PAGE_LENGTHS.table);
    table.tBodies[0].replaceChildren(...rows.map((row) => this.line(row, columns)));
    if (byId("sheet")) {
      const drawn = this.shown.filter((row) => this.pictures(row)?.content.querySelector(".tile"));
      const tiles = this.page("sheet", drawn, state, PAGE_LENGTHS.sheet).map((row) => this.tile(row));
      document.querySelector(".sheet").replaceChildren(...tiles);
    }
  }

  pictures(row) {
    return byId(`pictures-${row.index}`);
  }

  matching({ text = "", verdict, check, split }, bar) {
    const inBar = bar && new Set(bar.dataset.rows.trim().split(" ").map(Number));
    const rows = this.rows.filter(
      (row) =>
        (!verdict || (verdict === "flagged" ? row.checks.length : row.verdict === verdict)) &&
        (!check || row.checks.includes(check)) &&
        (!split || row.splits.includes(split)) &&
        (!inBar || inBar.has(row.index)),
    );
    const words = text.toLowerCase().split(/\s+/).filter(Boolean);
    if (!words.length) return rows;
    // "fold 0 val" means the split of that name, not each case that has a 0 and a val somewhere.
    const isNamed = (name) => words.every((word) => name.toLowerCase().split(" ").includes(word));
    const splits = words.length > 1 ? this.data.splits.filter(isNamed) : [];
    if (splits.length) return rows.filter((row) => row.splits.some((name) => splits.includes(name)));
    return rows.filter((row) => {
      row.text ??= [row.name, row.verdict, row.checks, row.splits, row.files, row.cells.map(textOf)].flat().join("\n").toLowerCase();
      return words.every((word) => row.text.includes(word));
    });
  }

  sorted(rows, column, order) {
    if (!column) return rows;
    const collator = new Intl.Collator("en", { numeric: true });
    const keyed = rows.map((row) => [column.of(row)[1], row]);
    keyed.sort(([a], [b]) => {
      if (a === "" || b === "") return (a === "") - (b === ""); // empty cells stay last either way
      return (typeof a === "number" ? a - b : collator.compare(a, b)) * (order === "descending" ? -1 : 1);
    });
    return keyed.map(([, row]) => row);
  }

  page(name, rows, state, length) {
    const last = Math.max(1, Math.ceil(rows.length / length));
    const number = Math.min(Math.max(parseInt(state[name]) || 1, 1), last);
    const start = (number - 1) * length;
    const page = rows.slice(start, start + length);
    const range = `${figure(start + 1)} to ${figure(start + page.length)} of ${figure(rows.length)}`;
    byId(`${name}-range`).textContent = page.length ? range : "No case matches";
    const turn = (to) => ({ disabled: to < 1 || to > last, onclick: () => this.change({ [name]: to }) });
    Object.assign(byId(`${name}-previous`), turn(number - 1));
    Object.assign(byId(`${name}-next`), turn(number + 1));
    return page;
  }

  heading({ name, isFigure }, { sort, order }) {
    const next = sort === name && !order ? "descending" : "";
    const onclick = () => this.change({ sort: name, order: next, table: "", sheet: "" });
    const heading = element("th", { className: isFigure ? "figure" : "" }, element("button", { onclick }, name));
    if (sort === name) heading.setAttribute("aria-sort", order || "ascending");
    return heading;
  }

  line(row, columns) {
    const cells = columns.slice(2).map(({ name, of, isFigure }) => {
      const cell = element("td", { className: isFigure ? "figure" : "" }, ...[of(row)[0]].filter(Boolean));
      cell.dataset.name = name;
      return cell;
    });
    const link = element("a", { href: caseAddress(row), className: "path" }, row.name);
    return element("tr", {}, element("td", {}, link), element("td", {}, tag(row.verdict)), ...cells);
  }

  tile(row) {
    const slice = document.importNode(this.pictures(row).content.querySelector(".tile"), true);
    const name = element("span", {}, element("bdi", {}, row.name));
    const properties = { href: caseAddress(row), className: row.verdict, title: `${row.name}: ${row.verdict}` };
    return element("a", properties, element("div", { className: "stage" }, slice), name);
  }
}

