// The reader's marks, and the waivers and the command that follow from them.

const USUAL_REASON = "Looked at in the HTML report.";
const REASONS_SHOWN = 100;

class Decisions {
  constructor(data) {
    this.data = data;
    this.findings = new Map(data.findings.map(([address, check, level, patterns]) => [address, { address, check, level, patterns }]));
    this.marks = this.stored((storage) => JSON.parse(storage.getItem(data.storage))) || {};
    const section = byId("findings");
    for (const card of section.querySelectorAll("article")) {
      const addresses = [...card.querySelectorAll("li[id]")].map((item) => item.id);
      if (addresses.length > 1) card.querySelector("h3").append(this.buttons(addresses, " all"));
    }
    // Thousands of findings may be folded away, so they get their buttons when they are first seen.
    this.equip(section.querySelectorAll("li[id]:not(.more li)"));
    section.addEventListener("toggle", ({ target }) => target.matches(".more") && this.equip(target.querySelectorAll("li[id]")), true);
    for (const button of document.querySelectorAll("[data-copy]")) button.addEventListener("click", () => this.copy(button));
    if (byId("decisions")) this.show();
  }

  /** A notebook's frame, and some private windows, have no storage. Marks then last as long as the page. */
  stored(action) {
    try {
      return action(localStorage);
    } catch {
      return null;
    }
  }

  save() {
    this.stored((storage) => storage.setItem(this.data.storage, JSON.stringify(this.marks)));
  }

  equip(items) {
    for (const item of items) {
      if (item.querySelector(".marks")) continue;
      const buttons = this.buttons([item.id]);
      buttons.append(element("a", { href: `#${item.id}`, title: "The address of this finding", ariaLabel: "Link to this finding" }, "#"));
      item.prepend(buttons);
    }
  }

  buttons(addresses, suffix = "") {
    const findings = addresses.map((address) => this.findings.get(address)).filter(Boolean);
    const choices = [["accept", "Accept", findings], ["repair", "Repair", findings.filter(({ level }) => level)]];
    const buttons = choices.filter(([, , own]) => own.length).map(([mark, text, own]) => {
      const isPressed = () => own.every(({ address }) => this.marks[address]?.mark === mark);
      const button = element("button", { className: mark, onclick: () => this.mark(own, isPressed() ? null : mark) }, text + suffix);
      button.update = () => button.setAttribute("aria-pressed", isPressed());
      button.update();
      return button;
    });
    return element("span", { className: "marks" }, ...buttons);
  }

  mark(findings, mark) {
    for (const { address } of findings) this.marks[address] = { ...this.marks[address], mark };
    this.save();
    for (const button of document.querySelectorAll(".marks button")) button.update();
    this.show();
  }

  marked(mark) {
    return [...this.findings.values()].filter(({ address, level }) => this.marks[address]?.mark === mark && (level || mark !== "repair"));
  }

  show() {
    const [accepted, repaired] = [this.marked("accept"), this.marked("repair")];
    Object.assign(byId("decided"), { textContent: figure(accepted.length + repaired.length), hidden: !accepted.length && !repaired.length });
    byId("accepted").hidden = !accepted.length;
    byId("repaired").hidden = !repaired.length;
    byId("config").textContent = this.data.config;
    document.querySelector(".reasons").replaceChildren(...accepted.slice(0, REASONS_SHOWN).map((finding) => this.reason(finding)));
    this.writeWaivers();
    const waived = this.covered(accepted);
    const others = waived.size - accepted.length;
    const wider = `A waiver goes by check and file, so these also cover ${counted(others, "finding")} that you have not accepted.`;
    document.querySelector("#accepted .gap").textContent = others ? wider : "";
    this.writeCommand(repaired, waived);
  }

  reason({ address, check, patterns }) {
    const input = element("input", { value: this.marks[address].reason || "", placeholder: USUAL_REASON, ariaLabel: "Reason", autocomplete: "off" });
    input.addEventListener("input", () => {
      this.marks[address].reason = input.value;
      this.save();
      this.writeWaivers();
    });
    const files = patterns.length > 1 ? counted(patterns.length, "file") : patterns.join("");
    return element("li", {}, element("a", { href: `#${address}`, className: "path" }, `${check} ${files}`), input);
  }

  /** A waiver without paths covers its whole check. */
  covered(accepted) {
    const whole = new Set(accepted.filter(({ patterns }) => !patterns.length).map(({ check }) => check));
    const named = new Set(accepted.flatMap(({ check, patterns }) => patterns.map((pattern) => `${check} ${pattern}`)));
    const isCovered = ({ check, patterns }) => whole.has(check) || (patterns.length && patterns.every((one) => named.has(`${check} ${one}`)));
    return new Set([...this.findings.values()].filter(isCovered));
  }

  writeWaivers() {
    const waivers = new Map();
    for (const { address, check, patterns } of this.marked("accept")) {
      const reason = this.marks[address].reason?.trim() || USUAL_REASON;
      const key = JSON.stringify([check, reason, !patterns.length]);
      if (!waivers.has(key)) waivers.set(key, { check, reason, paths: new Set() });
      for (const pattern of patterns) waivers.get(key).paths.add(pattern);
    }
    // A string of JSON is one of TOML too. What cannot be seen is spelt out.
    const spelt = (character) => `\\U${character.codePointAt(0).toString(16).padStart(8, "0")}`;
    const quoted = (text) => JSON.stringify(text).replace(/\p{C}/gu, spelt);
    const tables = [...waivers.values()].map(({ check, reason, paths }) => {
      const names = [...paths].map(quoted);
      const path = names.length > 1 ? `[\n${names.map((name) => `  ${name},\n`).join("")}]` : names[0];
      return `[[${this.data.table}]]\ncheck = ${quoted(check)}\n${path ? `path = ${path}\n` : ""}reason = ${quoted(reason)}\n`;
    });
    byId("waivers").textContent = tables.join("\n");
  }

  writeCommand(repaired, waived) {
    const checks = new Set(repaired.filter(({ level }) => level === "judged").map(({ check }) => check));
    const command = waived.size ? this.data.command_with_waivers : this.data.command;
    byId("fix-command").textContent = checks.size ? `${command} --accept ${[...checks].join(",")}` : command;
    const isMade = (finding) => finding.level === "safe" || (finding.level && checks.has(finding.check));
    const others = [...this.findings.values()].filter((one) => isMade(one) && !waived.has(one) && this.marks[one.address]?.mark !== "repair");
    document.querySelector("#repaired .gap").textContent = [
      others.length && `It makes every safe repair and all those of an accepted check, so it also repairs ${counted(others.length, "finding")} that you have not marked. Accept a finding to keep it as it is.`,
      waived.size && "Save the waivers first.",
    ].filter(Boolean).join(" ");
  }

  /** Unlike navigator.clipboard, this also works over plain HTTP and in a notebook's frame. */
  copy(button) {
    getSelection().selectAllChildren(byId(button.dataset.copy));
    button.textContent = document.execCommand("copy") ? "Copied" : "Selected: press Ctrl+C";
    setTimeout(() => (button.textContent = "Copy"), 2000);
  }
}

