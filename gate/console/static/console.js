// Keys, the theme and live updates. Every page works without this file.
"use strict";

const POLL_MS = 2000;
// A decision brings up the next change. A key or a click meant for the last one must not settle it unread.
const UNREAD_MS = 500;

const root = document.documentElement;
const all = (selector) => [...document.querySelectorAll(selector)];
root.classList.add("js");
root.dataset.theme = localStorage.theme ?? "";

function step(elements, by) {
  const at = elements.indexOf(document.activeElement);
  elements[Math.max(0, Math.min(elements.length - 1, at + by))]?.focus();
}

// The buttons stand below the diff. A key that applies it first pages down to them.
const unseenBelow = () => document.querySelector(".actions").getBoundingClientRect().top > innerHeight + 16;

function onKey(event) {
  const { key, target } = event;
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (target.matches("textarea, select, input:not([type=checkbox])")) {
    if (key === "Escape") target.blur();
    return;
  }
  if (key === "Enter" && target !== document.body) {
    if (target.matches("[type=checkbox]")) event.preventDefault();
    return;
  }
  if (key !== "?" && document.querySelector("#help:popover-open")) return;
  // Caps Lock must not turn "approve" into "approve and teach".
  const wanted = /^[a-z]$/i.test(key) && !event.shiftKey ? key.toLowerCase() : key;
  const bound = all("[data-key]").find((element) => element.dataset.key === wanted);
  if (bound?.matches("input")) bound.focus();
  else if (bound?.matches("[value^=approve], [value=append]") && unseenBelow()) scrollBy(0, 0.8 * innerHeight);
  else if (bound) event.repeat || bound.click();
  else if (wanted === "j" || wanted === "k") step(all("[data-item]"), wanted === "j" ? 1 : -1);
  else if (wanted === "n") step(all(".pick input"), 1);
  else if (wanted === "x" && target.matches(".pick input")) target.click();
  else return;
  event.preventDefault();
}

function showCount() {
  const count = document.getElementById("count").textContent;
  document.title = (count && `(${count}) `) + document.title.replace(/^\(.*?\) /, "");
}

function update(page) {
  const focused = document.activeElement.id;
  for (const part of all("[data-live]")) {
    const fresh = page.getElementById(part.id);
    if (fresh && !fresh.isEqualNode(part)) part.replaceWith(fresh);
  }
  if (focused) document.getElementById(focused)?.focus({ preventScroll: true });
  showCount();
}

function poll(stamp) {
  // Unlike fetch, this parses the answer without any text passing through a script.
  const request = new XMLHttpRequest();
  request.open("GET", `${document.body.dataset.poll}live=${stamp}`);
  request.responseType = "document";
  request.timeout = 10 * POLL_MS;
  request.onloadend = () => {
    // The session has ended. Text that is being edited stays on the screen.
    if (request.status === 401 && !document.querySelector("textarea")) return location.assign(location.pathname);
    document.getElementById("offline").hidden = request.status === 200 || request.status === 204;
    if (request.status === 200) update(request.response);
    setTimeout(poll, POLL_MS, request.getResponseHeader("stamp") ?? stamp);
  };
  request.send();
}

document.addEventListener("DOMContentLoaded", () => {
  if (!document.body.dataset.poll) return;
  let readyAt = performance.now() + UNREAD_MS;
  document.getElementById("decision")?.addEventListener("submit", (event) => {
    if (performance.now() < readyAt) event.preventDefault();
    else readyAt = performance.now() + 10 * UNREAD_MS;
  });
  document.getElementById("theme").addEventListener("click", () => {
    const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
    root.dataset.theme = localStorage.theme = (root.dataset.theme || system) === "dark" ? "light" : "dark";
  });
  document.addEventListener("keydown", onKey);
  showCount();
  setTimeout(poll, POLL_MS / 2, "0");
});
