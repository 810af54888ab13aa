"use strict";
// The page's scripts are joined into one. Text from the dataset reaches the page only as text nodes, never as markup.

const byId = (id) => document.getElementById(id);
const DATA = JSON.parse(byId("data").textContent);
const figure = new Intl.NumberFormat("en").format;
const counted = (number, noun) => `${figure(number)} ${noun}${number === 1 ? "" : "s"}`;

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

const tag = (verdict) => element("span", { className: `tag ${verdict}` }, verdict);
const caseAddress = (row) => `#case=${encodeURIComponent(row.id)}`;

