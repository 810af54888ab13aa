// One case at a time, with its pictures, findings and figures.

class Viewer {
  constructor(cases, decisions, { change, leave }) {
    Object.assign(this, { cases, decisions, change, dialog: byId("viewer") });
    const { dialog } = this;
    byId("earlier").addEventListener("click", () => this.step(-1));
    byId("later").addEventListener("click", () => this.step(1));
    byId("close").addEventListener("click", () => dialog.close());
    byId("viewer-overlay")?.addEventListener("click", () => byId("overlay").click());
    dialog.addEventListener("close", () => dialog.open || (this.row && leave()));
    dialog.addEventListener("click", ({ target }) => target.closest(".views") && dialog.classList.toggle("large"));
    document.addEventListener("keydown", (event) => {
      if (!dialog.open || event.altKey || event.ctrlKey || event.metaKey) return;
      const keys = { ArrowLeft: () => this.step(-1), ArrowRight: () => this.step(1), l: () => byId("overlay")?.click() };
      if (!keys[event.key]) return;
      event.preventDefault();
      keys[event.key]();
    });
  }

  step(by) {
    const next = this.order[this.order.indexOf(this.row) + by];
    if (next) this.change({ case: next.id });
  }

  show(id) {
    const { cases, dialog } = this;
    const row = (this.row = cases.byId.get(id));
    if (!row) return dialog.close();
    this.order = cases.shown.includes(row) ? cases.shown : cases.rows;
    const place = this.order.indexOf(row);
    byId("viewer-name").replaceChildren(tag(row.verdict), " ", element("span", { className: "path" }, row.name));
    byId("viewer-place").textContent = `${figure(place + 1)} of ${figure(this.order.length)}`;
    byId("earlier").disabled = place === 0;
    byId("later").disabled = place === this.order.length - 1;
    byId("viewer-findings").replaceChildren(...row.notes.map((note) => this.note(...note)));
    byId("viewer-pictures").replaceChildren(...this.pictures(row));
    byId("viewer-facts").replaceChildren(...this.facts(row));
    const keepsFocus = dialog.contains(document.activeElement) && !document.activeElement.disabled;
    if (!dialog.open) dialog.showModal();
    if (!keepsFocus) byId("viewer-name").focus();
  }

  note(address, severity, check, message) {
    const name = element("code", {}, address ? element("a", { href: `#${address}` }, check) : check);
    return element("li", { className: severity }, this.decisions.buttons([address]), name, " ", message);
  }

  pictures(row) {
    const own = this.cases.pictures(row);
    const unread = `This case could not be drawn, since ${row.files.length ? "none of its files could be read" : "it has no file of its own"}.`;
    if (!own) return [element("p", { className: "gap" }, row.readable ? byId("viewer-pictures").dataset.absent : unread)];
    const templates = [own, byId(`typical-${own.dataset.typical}`)].filter(Boolean);
    return templates.map((template) => document.importNode(template.content, true));
  }

  facts(row) {
    const entry = (name, text, className = "") => element("div", { className }, element("dt", {}, name), element("dd", {}, text));
    const { classes } = this.cases.data;
    const own = this.cases.columns([]).filter(({ name, of }) => this.cases.data.columns.includes(name) && of(row)[0]);
    const sizes = Object.entries(row.voxels).filter(([, voxels]) => voxels);
    const volume = (voxels) => (row.voxelSize ? `, ${millilitres(voxels * row.voxelSize)} mL` : "");
    const more = row.moreFiles ? ` and ${figure(row.moreFiles)} more` : "";
    const files = element("span", { className: "path" }, row.files.join(", ") + more);
    const folded = row.files.length > 6 ? element("details", {}, element("summary", {}, counted(row.files.length + row.moreFiles, "file")), files) : files;
    return [
      ...own.map(({ name, of }) => entry(name, of(row)[0])),
      ...sizes.map(([index, voxels]) => entry(classes[index], counted(voxels, "voxel") + volume(voxels))),
      ...(row.files.length ? [entry("Files", folded, "wide")] : []),
    ];
  }
}

