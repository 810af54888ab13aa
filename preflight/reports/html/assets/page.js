// The address holds all that the page shows: "#cases&check=label-empty", "#case=liver_3", or the id of a finding.

function parsed(hash) {
  const entries = [...new URLSearchParams(hash.slice(1))];
  const target = entries.find(([, value]) => !value)?.[0];
  return Object.fromEntries([["target", target], ...entries].filter(([, value]) => value));
}

/** The whole URL, since inside a notebook's frame "#cases" alone would stand for the notebook's. */
function urlOf({ target, case: id, ...rest }) {
  const pairs = Object.entries({ case: id, ...rest }).filter(([, value]) => value);
  const parts = [target && encodeURIComponent(target), ...pairs.map((pair) => pair.map(encodeURIComponent).join("="))];
  return `${location.href.split("#")[0]}#${parts.filter(Boolean).join("&")}`;
}

let state = parsed(location.hash);
const followed = new Map();
const decisions = new Decisions(DATA.decisions);
const cases = DATA.cases && new Cases(DATA.cases, change);
const viewer = cases && new Viewer(cases, decisions, { change, leave });

function show() {
  cases?.show(state);
  viewer?.show(state.case);
}

/** A control changes the present entry of the history. */
function change(values) {
  state = parsed(new URL(urlOf({ ...state, ...values })).hash);
  show();
  history.replaceState(history.state, "", urlOf(state));
}

/** A link makes a new one. It keeps the table's filter, unless it brings its own. */
function follow(link) {
  const { target, case: id, ...own } = parsed(link.getAttribute("href"));
  const check = id && link.closest("[data-check]")?.dataset.check;
  const kept = Object.keys(own).length ? own : check ? { check } : state;
  const { entry, depth } = history.state;
  followed.set(entry, link);
  // `depth` counts the entries since the viewer was opened, so that closing it can go back past them.
  const next = { entry: Math.random(), depth: state.case ? depth && depth + 1 : 1 };
  state = { ...kept, target, case: id };
  history.pushState(next, "", urlOf(state));
  show();
  reveal();
}

function leave() {
  if (history.state.depth) return history.go(-history.state.depth);
  change({ case: "", target: "cases" });
  reveal();
}

function reveal({ scroll = true } = {}) {
  const target = !state.case && byId(state.target);
  document.querySelector(".reached")?.classList.remove("reached");
  if (!target) return;
  for (let fold = target; (fold = fold.parentElement.closest("details")); ) fold.open = true;
  target.classList.add("reached");
  target.tabIndex = -1;
  target.focus({ preventScroll: true });
  if (scroll) target.scrollIntoView();
}

/** After Back and Forward the browser restores the scrolling. An address that was typed has no entry of ours yet. */
function arrive() {
  const isKnown = Boolean(history.state);
  if (!isKnown) history.replaceState({ entry: Math.random(), depth: 0 }, "");
  state = parsed(location.hash);
  show();
  reveal({ scroll: !isKnown });
  if (!state.case) followed.get(history.state.entry)?.focus({ preventScroll: true });
}

document.addEventListener("click", (event) => {
  const link = event.target.closest("a[href^='#']");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  follow(link);
});
addEventListener("popstate", arrive);
arrive();

let unfolded = [];
addEventListener("beforeprint", () => {
  unfolded = [...document.querySelectorAll(":is(#findings, #splits, #left-out, #cases) details:not([open])")];
  for (const fold of unfolded) fold.open = true;
  cases?.show(state, { printing: true });
});
addEventListener("afterprint", () => {
  for (const fold of unfolded) fold.open = false;
  show();
});
