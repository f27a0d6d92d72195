// Turns V8's ranges of characters into lines of the repo's files, through source maps where there are any.
"use strict";

const { existsSync, readFileSync, realpathSync } = require("fs");
const { SourceMap } = require("module");
const path = require("path");
const { fileURLToPath } = require("url");

const MAX_SCRIPT_CHARACTERS = 5_000_000;
const MAP_COMMENT = "//# sourceMappingURL=";
// How webpack and Turbopack name a file of the project.
const BUNDLER_PREFIX = /^(webpack(-internal)?|turbopack):\/\/[^/]*\/(\([^)]*\)\/|\[project\]\/)?/;

function fileOf(url, base) {
  if (url.startsWith("file:")) return fileURLToPath(url);
  if (BUNDLER_PREFIX.test(url)) return path.resolve(url.replace(BUNDLER_PREFIX, ""));
  return path.isAbsolute(url) || base ? path.resolve(base || "/", url) : "";
}

function loadMap(source, file) {
  const at = source.lastIndexOf(MAP_COMMENT);
  if (at < 0) return null;
  const url = /^\S*/.exec(source.slice(at + MAP_COMMENT.length))[0];
  try {
    const inline = url.startsWith("data:");
    const home = inline ? file : fileOf(decodeURIComponent(url), path.dirname(file));
    const payload = JSON.parse(inline ? Buffer.from(url.slice(url.indexOf(",") + 1), "base64") : readFileSync(home));
    return { entries: new SourceMap(payload), base: fileOf(payload.sourceRoot || ".", path.dirname(home)) };
  } catch {
    return null;
  }
}

// The stretches that ran. V8 lists outer ranges before inner ones, which override them.
function spansOf(functions) {
  const ranges = functions.flatMap((each) => each.ranges);
  ranges.sort((a, b) => a.startOffset - b.startOffset || b.endOffset - a.endOffset);
  const spans = [];
  const open = [];
  let at = 0;
  const advance = (to) => {
    if (to > at && open.length && open[open.length - 1].count) spans.push([at, to]);
    at = Math.max(at, to);
  };
  for (const range of [...ranges, { startOffset: Infinity }]) {
    while (open.length && open[open.length - 1].endOffset <= range.startOffset) {
      advance(open[open.length - 1].endOffset);
      open.pop();
    }
    advance(range.startOffset);
    open.push(range);
  }
  return spans;
}

class Script {
  constructor(file, source, isOurs) {
    this.file = file;
    this.source = source;
    this.isOurs = isOurs;
    this.map = loadMap(source, file);
    this.starts = [0, ...Array.from(source.matchAll(/\n/g), (match) => match.index + 1)];
    this.originals = new Map();
    this.spans = new Map();
  }

  // The [file, line] of each word in a stretch.
  placesIn(start, end) {
    const key = `${start}-${end}`;
    if (!this.spans.has(key)) {
      const places = [];
      let row = this.starts.findLastIndex((offset) => offset <= start);
      for (const word of this.source.slice(start, end).matchAll(/\/\/.*|[\w$]+/g)) {
        if (word[0].startsWith("//") && !this.map) continue;
        while (this.starts[row + 1] <= start + word.index) row++;
        const place = this.place(row, start + word.index - this.starts[row]);
        const last = places[places.length - 1];
        if (place && !(last && last[0] === place[0] && last[1] === place[1])) places.push(place);
      }
      this.spans.set(key, places);
    }
    return this.spans.get(key);
  }

  place(row, column) {
    if (!this.map) return [this.file, row + 1];
    const entry = this.map.entries.findEntry(row, column);
    if (entry.generatedLine !== row || !entry.originalSource) return null;
    if (!this.originals.has(entry.originalSource)) {
      const file = fileOf(entry.originalSource, this.map.base);
      const real = existsSync(file) ? realpathSync(file) : "";
      this.originals.set(entry.originalSource, this.isOurs(real) ? real : "");
    }
    const file = this.originals.get(entry.originalSource);
    return file ? [file, entry.originalLine + 1] : null;
  }
}

class Scripts {
  constructor(post, isOurs) {
    this.post = post;
    this.isOurs = isOurs;
    this.known = new Map();
  }

  linesOf(coverage) {
    const ran = new Map();
    for (const reported of coverage) {
      if (!this.known.has(reported.scriptId)) this.known.set(reported.scriptId, this.load(reported));
      const script = this.known.get(reported.scriptId);
      for (const [start, end] of script ? spansOf(reported.functions) : []) {
        for (const [file, line] of script.placesIn(start, end)) ran.set(file, (ran.get(file) || new Set()).add(line));
      }
    }
    return ran;
  }

  load({ scriptId, url, functions }) {
    try {
      const file = fileOf(url);
      const length = functions[0].ranges[0].endOffset;
      if (!this.isOurs(file) || length > MAX_SCRIPT_CHARACTERS) return null;
      let source = existsSync(file) ? readFileSync(file, "utf8") : "";
      if (source.length !== length) source = this.rewritten(scriptId);
      return new Script(file, source, this.isOurs);
    } catch {
      return null;
    }
  }

  // What a loader made of a file. The debugger is slow to start, and stopping it would drop V8's counters.
  rewritten(scriptId) {
    this.post("Debugger.enable");
    this.post("Debugger.setSkipAllPauses", { skip: true });
    return this.post("Debugger.getScriptSource", { scriptId }).scriptSource;
  }
}

module.exports = { Scripts };
