// Keeps the page current. Without it the pages still read, with times in UTC.
"use strict";

const POLL_MS = 2000;
const UNITS = [["day", 86400], ["hour", 3600], ["minute", 60], ["second", 1]];
const relative = new Intl.RelativeTimeFormat("en");
let shown = document.querySelector("main").outerHTML;

function showAges() {
  for (const time of document.querySelectorAll("time")) {
    const seconds = Math.max(1, (Date.now() - Date.parse(time.dateTime)) / 1000);
    const [unit, size] = UNITS.find(([, size]) => seconds >= size);
    const text = relative.format(-Math.floor(seconds / size), unit);
    if (time.textContent !== text) time.textContent = text;
  }
}

function show(html) {
  const page = new DOMParser().parseFromString(html, "text/html");
  const [old, fresh] = [document, page].map((each) => each.querySelector("main"));
  if (fresh.outerHTML === shown) return;
  shown = fresh.outerHTML;
  // Each part only grows at its end, so what the reader has opened keeps its place.
  for (const selector of ["#review details", "#end details", "#trace, #trace details"]) {
    const folds = fresh.querySelectorAll(selector);
    old.querySelectorAll(selector).forEach((fold, index) => folds[index]?.toggleAttribute("open", fold.open));
  }
  old.replaceWith(fresh);
  document.title = page.title;
}

async function refresh() {
  if (!document.hidden) {
    try {
      const response = await fetch(location.href, { signal: AbortSignal.timeout(10000) });
      show(await response.text());
      document.body.classList.remove("stale");
    } catch {
      document.body.classList.add("stale");
    }
  }
  showAges();
  setTimeout(refresh, POLL_MS);
}

showAges();
setTimeout(refresh, POLL_MS);
