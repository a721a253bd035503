"use strict";

const refreshEvery = 2000;
const requestTimeout = 15000;
// An answer that is this late makes the page stale, though it may still come.
const lateAfter = 2000;
// The pointer is taken to aim for this long after it has moved, and for longer if it rests on a control.
const aimWhileMoving = 1000;
const aimWhileResting = 30000;
const aimCheckEvery = 200;
// Nobody can aim at a control in less time than this.
const reactionTime = 600;
const maxMessages = 3;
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
  byId("updated").textContent = live.dataset.time;

  // If what had the focus is gone, the keyboard goes on from the nearest thing that is left.
  const nearest = focusPath.find((node) => node.isConnected);
  if (nearest && nearest !== document.activeElement) {
    if (nearest.tabIndex < 0) nearest.tabIndex = -1;
    nearest.focus({ preventScroll: true });
  }
}

// Aiming. An update waits while the pointer aims, since it could put another control in that place.

const commands = "#live button";
let pointer = {};
let aimUntil = 0;
let clicked;
let shift;
let showTimer;

function track(event) {
  if (event.clientX === pointer.x && event.clientY === pointer.y) return; // The page has moved, not the pointer.
  pointer = { x: event.clientX, y: event.clientY };
  const control = event.target.closest?.("#live :is(button, a, summary)");
  const rests = control && control !== clicked && event.pointerType !== "touch";
  aimUntil = live.contains(event.target) ? performance.now() + (rests ? aimWhileResting : aimWhileMoving) : 0;
}

document.addEventListener("pointermove", track);
document.addEventListener("pointerdown", track);
document.documentElement.addEventListener("pointerleave", (event) => {
  if (event.pointerType !== "touch") aimUntil = 0;
});

function placeOf(control) {
  const { left, top, width, height } = control.getBoundingClientRect();
  return new DOMRect(left + scrollX, top + scrollY, width, height);
}

// show updates the page once nothing is aimed at, or at once if the reader has asked for this page.
function show(page, asked) {
  stopWaiting();
  const aimLeft = asked ? 0 : aimUntil - performance.now();
  if (aimLeft > 0) {
    byId("waiting").hidden = aimLeft <= aimWhileMoving;
    showTimer = setTimeout(show, aimCheckEvery, page);
    return;
  }
  const places = new Map([...document.querySelectorAll(commands)].map((control) => [control, placeOf(control)]));
  update(page);
  shift = asked ? null : { time: performance.now(), pointer, places };
}

function stopWaiting() {
  clearTimeout(showTimer);
  byId("waiting").hidden = true;
}

// slidUnder reports whether an update has only just put the control where the click was going.
function slidUnder(control, event) {
  if (!shift || event.detail === 0 || performance.now() - shift.time > reactionTime) return false;
  if (event.pointerType !== "touch" && shift.pointer !== pointer) return false;
  const was = shift.places.get(control);
  return !was || event.pageX < was.left || event.pageX > was.right || event.pageY < was.top || event.pageY > was.bottom;
}

function screenClick(event) {
  const command = event.target.closest(commands);
  // The second half of a double click may land on the next Release, or in the form that the first has opened.
  const isRepeat = event.detail > 1 && (command || dialog?.contains(event.target));
  if (isRepeat || (command && slidUnder(command, event))) {
    event.preventDefault();
    event.stopPropagation();
    if (!isRepeat) announce("The page moved just as you clicked, so nothing was done.", true);
  } else if (event.detail > 0) {
    clicked = event.target.closest("button, a, summary");
    aimUntil = 0;
  }
}

document.addEventListener("click", screenClick, { capture: true });

// Refreshing.

let paused = false;
let timer;
let latest;

// A URL with credentials in it cannot be fetched.
const here = () => location.origin + location.pathname + location.search;

async function refresh(asked = false) {
  clearTimeout(timer);
  latest?.abort();
  const request = (latest = new AbortController());
  const timeout = setTimeout(() => request.abort(), requestTimeout);
  const late = setTimeout(() => request === latest && markStale("The server is slow to answer"), lateAfter);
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
  clearTimeout(late);
  if (request !== latest) return;

  if (!paused) timer = setTimeout(tick, refreshEvery);
  markStale(problem);
  if (problem) return;
  document.title = page.title;
  const shownFilter = page.getElementById("filter").defaultValue;
  if (shownFilter) setFilter(shownFilter); // It may be the fingerprint of a key that a shared URL must not have.
  noticeChange(page);
  show(page, asked);
}

function markStale(problem) {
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
  if (!paused) return refresh(true);
  clearTimeout(timer);
  stopWaiting();
  latest?.abort();
  latest = null;
});
document.addEventListener("visibilitychange", tick);
timer = setTimeout(tick, refreshEvery);

// Filtering and paging. The URL says what is shown, so it can be shared.

let typing;

function setFilter(text, ...dropped) {
  const query = new URLSearchParams(location.search);
  if (query.get("q") === text && dropped.length === 0) return;
  dropped.forEach((name) => query.delete(name));
  if (text) query.set("q", text);
  else query.delete("q");
  history.replaceState(null, "", "?" + query);
}

function applyFilter() {
  clearTimeout(typing);
  setFilter(filter.value, "offset");
  refresh(true);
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
  await refresh(true);
  if (link.isConnected) link.scrollIntoView({ block: "nearest" });
});

addEventListener("popstate", () => {
  filter.value = new URLSearchParams(location.search).get("q") ?? "";
  refresh(true);
});

// Controls. The dialog is outside what is refreshed, so nothing disturbs a form that is half filled.

function announce(text, failed) {
  const message = Object.assign(document.createElement("p"), { textContent: text, className: failed ? "banner failing" : "banner" });
  byId("message").append(message);
  if (byId("message").children.length > maxMessages) byId("message").firstChild.remove();
  setTimeout(() => message.remove(), messageLifetime);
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
    if (!answer.error) return { text: `The server answered ${response.status}. The command may have taken effect.`, failed: true };
    return { text: `Failed: ${answer.error}.`, failed: true, unconfirmed: answer.unconfirmed, changed: answer.changed };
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

// opened is what the dialog was last opened for. An answer that comes late must not close another.
let opened;

const lookAgain = " Cancel, and look again.";

function openDialog(data) {
  opened = { ...data };
  const { id, seen, label, actions, effect, held, note, now, left } = opened;
  const form = dialog.querySelector("form");
  const field = (name) => form.elements.namedItem(name);
  const choices = byId("control-actions");
  form.reset();
  field("id").value = id;
  field("seen").value = seen;
  field("note").value = note ?? "";
  Object.assign(byId("control-left"), { hidden: !left, disabled: !left, value: left ?? "", textContent: left ? `${left}, which it has left` : "" });
  if (held) field("for").selectedIndex = left ? 0 : field("for").length - 1;
  byId("control-title").textContent = label;
  byId("control-hold").textContent = now ?? "";
  byId("control-effect").textContent = effect;
  byId("control-error").textContent = "";
  byId("control-confirm").hidden = true;
  const list = actions.trim().split(" ");
  choices.replaceChildren(choices.firstElementChild, ...list.map((action) => choice(action, action === (held ?? list[0]))));
  dialog.showModal();
}

// noticeChange keeps what the dialog says of traffic true, and warns of another hold, for which the server would refuse the command.
function noticeChange(page) {
  if (!dialog?.open) return;
  const current = page.querySelector(`button[data-id="${opened.id}"]`)?.dataset;
  if (!current) return;
  setText(byId("control-effect"), current.effect);
  if (current.seen !== opened.seen && !pending.has(opened.id) && !byId("control-error").textContent) {
    byId("control-error").textContent = `It has changed since you opened this. ${current.now ?? "Now it has no hold."}${lookAgain}`;
  }
}

// pending has the ids of the targets whose commands have yet to be answered.
const pending = new Set();

async function submit(form) {
  const id = form.elements.namedItem("id").value;
  const from = dialog.contains(form) ? opened : null;
  const label = from?.label ?? form.querySelector("button").ariaLabel;
  let answer = { text: "Not sent: an earlier command for this has yet to be answered.", failed: true };
  if (!pending.has(id)) {
    pending.add(id);
    answer = await send(form);
    pending.delete(id);
    refresh();
  }
  const isInView = dialog.open && from === opened;
  if (isInView && answer.failed) {
    byId("control-error").textContent = answer.text + (answer.changed ? lookAgain : "");
    if (answer.unconfirmed) byId("control-confirm").hidden = false;
    return;
  }
  if (isInView) dialog.close();
  announce(answer.failed ? `${label}. ${answer.text}` : answer.text, answer.failed);
}

if (dialog) {
  live.addEventListener("click", (event) => {
    const button = event.target.closest("button[data-actions]");
    if (button) openDialog(button.dataset);
  });

  byId("control-cancel").addEventListener("click", () => dialog.close());

  document.addEventListener("submit", (event) => {
    if (event.target.method !== "post") return;
    event.preventDefault();
    submit(event.target);
  });
}
