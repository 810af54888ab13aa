"use strict";
// Text from the dataset reaches the page only as text nodes, never as markup.

const PAGE_ROWS = 25;
const VERDICTS = ["fail", "warning", "incomplete", "pass"];
const byId = (id) => document.getElementById(id);

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

function onActivate(target, action) {
  target.addEventListener("click", action);
  target.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" && event.key !== " ") return;
    event.preventDefault();
    action();
  });
}

class CaseTable {
  constructor(data) {
    const text = (cell) => (Array.isArray(cell) ? cell[0] : cell);
    this.findings = data.findings;
    this.checksColumn = data.columns.indexOf("Checks");
    this.rows = data.rows.map((cells, index) => {
      const texts = cells.map(text);
      const keys = cells.map((cell) => (Array.isArray(cell) ? cell[1] : cell));
      keys[1] = VERDICTS.indexOf(cells[1]);
      return { texts, keys, details: data.details[index] || [], haystack: texts.join("\n").toLowerCase() };
    });
    this.listen();
    this.filter();
  }

  listen() {
    for (const id of ["search", "by-verdict", "by-check"]) byId(id).addEventListener("input", () => this.filter());
    byId("previous").addEventListener("click", () => this.show(this.start - PAGE_ROWS));
    byId("next").addEventListener("click", () => this.show(this.start + PAGE_ROWS));
    this.headings = [...document.querySelectorAll("#case-table th")];
    this.headings.forEach((heading, column) => heading.addEventListener("click", () => this.sort(column)));
  }

  /** Follow a link from elsewhere on the page. */
  select({ case: id, verdict = "", check = "" }) {
    byId("search").value = id || "";
    byId("by-verdict").value = verdict;
    byId("by-check").value = check;
    this.filter(id);
  }

  filter(onlyCase) {
    const words = byId("search").value.toLowerCase().split(/\s+/);
    const verdict = byId("by-verdict").value;
    const check = byId("by-check").value;
    const matches = ({ texts, haystack }) =>
      words.every((word) => haystack.includes(word)) &&
      (!verdict || texts[1] === verdict) &&
      (!check || texts[this.checksColumn].split(" ").includes(check));
    this.shown = this.rows.filter(onlyCase ? (row) => row.texts[0] === onlyCase : matches);
    this.show(0);
  }

  sort(column) {
    const descending = this.headings[column].getAttribute("aria-sort") === "ascending";
    for (const heading of this.headings) heading.removeAttribute("aria-sort");
    this.headings[column].setAttribute("aria-sort", descending ? "descending" : "ascending");
    const collator = new Intl.Collator("en", { numeric: true });
    this.rows.sort(({ keys: { [column]: a } }, { keys: { [column]: b } }) => {
      if (a === "" || b === "") return (a === "") - (b === ""); // empty cells stay last either way
      const order = typeof a === "number" ? a - b : collator.compare(a, b);
      return descending ? -order : order;
    });
    this.filter();
  }

  show(start) {
    this.start = start;
    const page = this.shown.slice(start, start + PAGE_ROWS);
    const lines = page.map((row) => this.line(row));
    document.querySelector("#case-table tbody").replaceChildren(...lines);
    if (this.shown.length === 1) lines[0].click();
    const [first, last, all] = [start + 1, start + page.length, this.shown.length].map((n) => n.toLocaleString("en"));
    byId("range").textContent = page.length ? `${first} to ${last} of ${all}` : "No case matches";
    byId("previous").disabled = start === 0;
    byId("next").disabled = start + PAGE_ROWS >= this.shown.length;
  }

  line(row) {
    const cell = (text, column) =>
      column === 1
        ? element("td", "", element("span", `tag ${text}`, text))
        : element("td", column === this.checksColumn ? "checks" : "", text);
    const line = element("tr", "", ...row.texts.map(cell));
    if (row.details.length) {
      line.tabIndex = 0;
      line.setAttribute("aria-expanded", false);
      onActivate(line, () => this.toggle(line, row));
    }
    return line;
  }

  toggle(line, row) {
    const open = line.getAttribute("aria-expanded") === "true";
    line.setAttribute("aria-expanded", !open);
    if (open) return line.nextSibling.remove();
    const items = row.details.map((index) => {
      const [severity, check, path, message] = this.findings[index];
      return element("li", severity, element("code", "", check), " ", element("span", "path", path), " ", message);
    });
    const cell = element("td", "", element("ul", "findings", ...items));
    cell.colSpan = row.texts.length;
    line.after(element("tr", "detail", cell));
  }
}

const table = byId("case-data") && new CaseTable(JSON.parse(byId("case-data").textContent));
const cards = new Map([...document.querySelectorAll("[data-card]")].map((card) => [card.dataset.card, card]));

function enlarge(card, large) {
  card.closest("details")?.setAttribute("open", "");
  card.classList.toggle("large", large);
  card.scrollIntoView({ block: large ? "start" : "nearest" });
}

for (const card of cards.values()) {
  onActivate(card.querySelector(".film"), () => enlarge(card, !card.classList.contains("large")));
}

// Links are followed here, since inside a notebook's frame "#cases" would load the notebook.
document.addEventListener("click", (event) => {
  const link = event.target.closest("a[href^='#']");
  if (!link) return;
  event.preventDefault();
  if (cards.has(link.dataset.case)) return enlarge(cards.get(link.dataset.case), true);
  if (Object.keys(link.dataset).length) table.select(link.dataset);
  byId(link.getAttribute("href").slice(1)).scrollIntoView();
});

byId("overlay")?.addEventListener("input", (event) => {
  document.body.classList.toggle("no-overlay", !event.target.checked);
});
