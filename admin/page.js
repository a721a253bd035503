"use strict";

const refreshEvery = 2000;
const requestTimeout = 15000;
const typingDelay = 200;
const messageLifetime = 10000;

const byId = (id) => document.getElementById(id);
const live = byId("live");
const filter = byId("filter");
const dialog = byId("control");

// Updating the page. Nodes are changed in place, so that focus, selection, scroll position and
// open details outlast a refresh.

const keyOf = (node) => node.nodeName + ":" + (node.getAttribute?.("data-key") ?? "");

function morph(node, wanted) {
  if (node.nodeType !== Node.ELEMENT_NODE) {
    if (node.nodeValue !== wanted.nodeValue) node.nodeValue = wanted.nodeValue;
    return;
  }
  for (const name of node.getAttributeNames()) {
    // The reader sets open, and update sets tabindex.
    if (!wanted.hasAttribute(name) && name !== "open" && name !== "tabindex") node.removeAttribute(name);
  }
  for (const { name, value } of wanted.attributes) {
    if (node.getAttribute(name) !== value) node.setAttribute(name, value);
  }

  const spare = new Map();
  for (const child of node.childNodes) {
    const key = keyOf(child);
    if (!spare.has(key)) spare.set(key, []);
    spare.get(key).push(child);
  }
  const children = [...wanted.childNodes].map((next) => {
    const old = spare.get(keyOf(next))?.shift();
    if (old) morph(old, next);
    return old ?? next;
  });
  for (const unused of spare.values()) unused.forEach((child) => child.remove());
  arrange(node, children);
}

// arrange puts the children in order. A node that is moved loses its focus, so the one that has it stays put.
function arrange(parent, children) {
  let cursor = parent.firstChild;
  for (const child of children) {
    if (child === cursor || (child.parentNode === parent && child.contains(document.activeElement))) {
      cursor = child.nextSibling;
    } else {
      parent.insertBefore(child, cursor);
    }
  }
}

function update(page) {
  const focusPath = [];
  for (let node = document.activeElement; live.contains(node); node = node.parentElement) focusPath.push(node);

  morph(live, page.getElementById("live"));
  document.title = page.title;
  byId("updated").textContent = live.dataset.time;

  // If what had the focus is gone, the keyboard goes on from the nearest thing that is left.
  const nearest = focusPath.find((node) => node.isConnected);
  if (nearest && nearest !== document.activeElement) {
    if (nearest.tabIndex < 0) nearest.tabIndex = -1;
    nearest.focus({ preventScroll: true });
  }
}

// Refreshing.

let paused = false;
let timer;
let latest;

// A URL with credentials in it cannot be fetched.
const here = () => location.origin + location.pathname + location.search;

async function refresh() {
  clearTimeout(timer);
  latest?.abort();
  const request = (latest = new AbortController());
  const timeout = setTimeout(() => request.abort(), requestTimeout);
  let page;
  let problem = "The server cannot be reached";
  try {
    const response = await fetch(here(), { headers: { Accept: "text/html" }, signal: request.signal });
    page = new DOMParser().parseFromString(await response.text(), "text/html");
    if (response.ok && page.getElementById("live")) problem = "";
    else problem = `The server answered ${response.status}, without the page`;
  } catch {
    // The problem is already worded.
  }
  clearTimeout(timeout);
  if (request !== latest) return;

  if (!paused) timer = setTimeout(tick, refreshEvery);
  if (!problem) update(page);
  document.body.classList.toggle("stale", problem !== "");
  setText(byId("stale"), problem && `Stale: ${problem}. What you see is from ${live.dataset.time}.`);
}

function tick() {
  if (!document.hidden && !paused) refresh();
}

// setText leaves equal text alone, since a screen reader would read it out again.
function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

byId("pause").hidden = false;
byId("pause").addEventListener("click", () => {
  paused = !paused;
  byId("pause").textContent = paused ? "Resume" : "Pause";
  byId("freshness").firstChild.nodeValue = paused ? "Paused at " : "As of ";
  if (!paused) return refresh();
  clearTimeout(timer);
  latest?.abort();
  latest = null;
});
document.addEventListener("visibilitychange", tick);
timer = setTimeout(tick, refreshEvery);

// Filtering and paging. The URL says what is shown, so it can be shared.

let typing;

function applyFilter() {
  clearTimeout(typing);
  const query = new URLSearchParams(location.search);
  query.delete("offset");
  if (filter.value) query.set("q", filter.value);
  else query.delete("q");
  history.replaceState(null, "", "?" + query);
  refresh();
}

filter.addEventListener("input", () => {
  clearTimeout(typing);
  typing = setTimeout(applyFilter, typingDelay);
});

byId("search").addEventListener("submit", (event) => {
  event.preventDefault();
  applyFilter();
});

live.addEventListener("click", async (event) => {
  const link = event.target.closest("a");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
  event.preventDefault();
  history.pushState(null, "", link.getAttribute("href"));
  await refresh();
  if (link.isConnected) link.scrollIntoView({ block: "nearest" });
});

addEventListener("popstate", () => {
  filter.value = new URLSearchParams(location.search).get("q") ?? "";
  refresh();
});

// Controls. The dialog is outside what is refreshed, so nothing disturbs a form that is half filled.

let messageTimer;

function announce(text, failed) {
  const message = byId("message");
  clearTimeout(messageTimer);
  message.textContent = text;
  message.classList.toggle("failing", failed);
  messageTimer = setTimeout(() => (message.textContent = ""), messageLifetime);
}

async function send(form) {
  try {
    const response = await fetch(here(), {
      method: "POST",
      headers: { Accept: "application/json" },
      body: new URLSearchParams(new FormData(form)),
      signal: AbortSignal.timeout(requestTimeout),
    });
    const answer = await response.json().catch(() => ({}));
    if (response.ok && answer.message) return { text: `Done. ${answer.message}.`, failed: false };
    return { text: `Failed: ${answer.error ?? "the server answered " + response.status}.`, failed: true };
  } catch {
    return { text: "The server did not answer. The command may have taken effect.", failed: true };
  }
}

function choice(action, checked) {
  const input = Object.assign(document.createElement("input"), { type: "radio", name: "action", value: action, checked });
  const words = [...dialog.querySelectorAll("template")].find((each) => each.dataset.action === action);
  const label = document.createElement("label");
  label.append(input, words?.content.cloneNode(true) ?? action);
  return label;
}

function openDialog({ id, label, actions }) {
  const form = dialog.querySelector("form");
  const choices = byId("control-actions");
  form.reset();
  form.elements.namedItem("id").value = id;
  byId("control-title").textContent = label;
  byId("control-error").textContent = "";
  choices.replaceChildren(choices.firstElementChild, ...actions.trim().split(" ").map((action, i) => choice(action, i === 0)));
  dialog.showModal();
}

if (dialog) {
  let sending = false;

  live.addEventListener("click", (event) => {
    const button = event.target.closest("button[data-actions]");
    if (button) openDialog(button.dataset);
  });

  byId("control-cancel").addEventListener("click", () => dialog.close());

  document.addEventListener("submit", async (event) => {
    if (event.target.method !== "post") return;
    event.preventDefault();
    if (sending) return;
    sending = true;
    const { text, failed } = await send(event.target);
    sending = false;
    if (failed && dialog.open) {
      byId("control-error").textContent = text;
      return;
    }
    dialog.close();
    announce(text, failed);
    refresh();
  });
}
