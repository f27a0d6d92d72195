// Records what the project's functions return and catch, from breakpoints that resume at once. Built-in modules only.
// It does not pause on exceptions, since V8 would then call their getters. loopd/trace/values.py describes the format.
"use strict";

const { createHash, randomBytes } = require("crypto");
const { performance } = require("perf_hooks");
const { show } = require("./show.cjs");

const MAX_SCRIPT_CHARACTERS = 300_000;
const MAX_BREAKPOINTS = 3000;
const MAX_RECORDS = 2000; // of one context; the latest are kept
const MAX_VARIABLES = 16;
const HITS_IN_A_BURST = 4; // of one breakpoint. A burst is one turn of the event loop
const PAUSES_IN_A_BURST = 40;
const FREE_PAUSES = 200; // of each context
const REST_MILLISECONDS = 10; // for each pause beyond those, which is about ten times what it takes
const HANDOVER = "loopd.handover";
const HANDLER = /\bcatch\s*(?:\([^()]*\)\s*)?\{(?!\s*\})|\bthrow\b/g;
// V8 reads these of an error that is `this` or a result, whenever it pauses.
const ERROR_GETTER = /\bget\s+(?:message|stack)\s*\(|defineProperty\([^,]*,\s*["'](?:message|stack)["']/;

const { setImmediate, setTimeout } = require("timers");
const now = performance.now.bind(performance);
const { stringify } = JSON;

class Values {
  constructor(post, scripts, key) {
    this.post = post;
    this.scripts = scripts;
    this.key = Buffer.from(key, "hex");
    this.armed = new Set(); // scripts
    this.sites = new Map(); // by the id of the breakpoint
    this.hit = new Set(); // in this burst
    this.records = [];
    this.pauses = this.pausesInBurst = 0;
    this.isOff = this.isResting = this.isWanted = false;
  }

  // Record until the next `take`, with breakpoints also in the scripts that have run since the last time.
  arm() {
    this.isWanted = true;
    this.rest(false);
    const fresh = [...this.scripts.known].filter(([id, script]) => script && !this.armed.has(id));
    if (!fresh.length) return;
    for (const [id] of fresh) this.armed.add(id);
    this.isOff ||= fresh.some(([, script]) => ERROR_GETTER.test(script.source));
    this.post("Debugger.enable");
    this.post("Debugger.setSkipAllPauses", { skip: this.isOff });
    Object.defineProperty(globalThis, Symbol.for(HANDOVER), { value: (this.handed ||= []) });
    for (const [scriptId, script] of this.isOff ? [] : fresh) {
      if (script.source.length > MAX_SCRIPT_CHARACTERS) continue;
      for (const site of this.sitesIn(scriptId, script)) if (this.sites.size < MAX_BREAKPOINTS) this.set(site);
    }
  }

  sitesIn(scriptId, script) {
    // A handler's first statement says what was caught, and a `throw` that it was not swallowed.
    const marks = Array.from(script.source.matchAll(HANDLER), (found) => [found.index, found[0].slice(0, 5)]);
    const sites = [];
    for (const location of this.locationsIn(scriptId)) {
      const offset = script.starts[location.lineNumber] + location.columnNumber;
      const kinds = location.type === "return" ? ["return"] : [];
      while (marks.length && marks[0][0] <= offset) kinds.push(marks.shift()[1]);
      const place = kinds.length && script.place(location.lineNumber, location.columnNumber);
      if (place) sites.push({ script, location, kinds, place, hits: 0 });
    }
    return sites;
  }

  // V8 gives a thousand at a time.
  *locationsIn(scriptId) {
    let start = { scriptId, lineNumber: 0, columnNumber: 0 };
    for (;;) {
      const locations = this.post("Debugger.getPossibleBreakpoints", { start })?.locations ?? [];
      yield* locations;
      if (locations.length < 1000) return;
      start = { ...locations[999], columnNumber: locations[999].columnNumber + 1 };
    }
  }

  set(site) {
    site.id = this.post("Debugger.setBreakpoint", { location: site.location })?.breakpointId;
    if (site.id) this.sites.set(site.id, site);
  }

  paused({ callFrames: [frame], hitBreakpoints }) {
    const site = this.sites.get(hitBreakpoints?.[0]);
    if (!site) return;
    if (!this.hit.size) setImmediate(() => this.endBurst()).unref();
    this.hit.add(site);
    if (++site.hits === HITS_IN_A_BURST) this.post("Debugger.removeBreakpoint", { breakpointId: site.id });
    this.record(site, frame);
    if (++this.pausesInBurst >= PAUSES_IN_A_BURST) this.rest(true);
  }

  rest(isTired) {
    const isResting = isTired || !this.isWanted;
    if (isResting !== this.isResting) this.post("Debugger.setBreakpointsActive", { active: !isResting });
    this.isResting = isResting;
  }

  endBurst() {
    for (const site of this.hit) {
      if (site.hits >= HITS_IN_A_BURST) this.set(site);
      site.hits = 0;
    }
    this.pauses += this.pausesInBurst;
    this.rest(this.pauses > FREE_PAUSES);
    if (this.isResting) setTimeout(() => this.rest(false), REST_MILLISECONDS * this.pausesInBurst).unref();
    this.hit.clear();
    this.pausesInBurst = 0;
  }

  record({ script, kinds, place }, frame) {
    const chain = frame.scopeChain;
    const scopes = chain.slice(0, chain.findIndex((scope) => scope.type === "local") + 1);
    if (!scopes.length) return; // outside any function
    const [result, ...objects] = this.fetch(frame.returnValue, scopes);
    const variables = new Map([...objects].reverse().flatMap(Object.entries));
    const { scriptId, lineNumber, columnNumber } = frame.functionLocation;
    const owner = `${scriptId}:${lineNumber}:${columnNumber}`;
    const add = (kind, names, text) => {
      const pairs = names.slice(0, MAX_VARIABLES).map((name) => [name, show(variables.get(name))]);
      const fields = [kind, ...place, frame.functionName || "<anonymous>", pairs, text];
      this.records.push({ owner, fields, at: performance.timeOrigin + now() });
      if (this.records.length > 2 * MAX_RECORDS) this.records.splice(0, MAX_RECORDS);
    };

    const handler = objects[scopes.findIndex((scope) => scope.type === "catch")];
    const isInHandler = handler || isInBareHandler(script, frame.location);
    if (kinds.includes("catch") && isInHandler) {
      const [name] = Object.keys(handler ?? {});
      const names = [...variables.keys()].filter((each) => each !== name);
      add("caught", names, name ? show(variables.get(name)) : "<not bound to a name>");
    }
    if (kinds.includes("throw") && isInHandler) {
      const last = this.records.findLastIndex((record) => record.owner === owner);
      if (this.records[last]?.fields[0] === "caught") this.records.splice(last, 1);
    }
    if (kinds.includes("return")) {
      const header = script.source.substr(script.starts[lineNumber] + columnNumber, 500).split(/=>|\)\s*\{/)[0];
      const names = [...new Set(header.match(/[\w$]+/g))].filter((name) => variables.has(name));
      add("returned", names, show(result));
    }
  }

  // An async function has fulfilled its promise by the time that it returns.
  settled(result) {
    if (result?.subtype !== "promise") return result;
    const question = { objectId: result.objectId, ownProperties: true };
    const slots = this.post("Runtime.getProperties", question).internalProperties;
    const slot = (name) => slots.find((each) => each.name === `[[Promise${name}]]`).value;
    return slot("State").value === "fulfilled" ? slot("Result") : result;
  }

  // Turn the inspector's handles back into values. A scope is a plain copy of its variables.
  fetch(result, scopes) {
    const { objectId, value, unserializableValue } = this.settled(result) ?? {};
    const handles = scopes.map(({ object }) => ({ objectId: object.objectId }));
    this.post("Runtime.callFunctionOn", {
      objectId: scopes[0].object.objectId,
      functionDeclaration: `function (...all) { globalThis[Symbol.for("${HANDOVER}")].push(all); }`,
      arguments: [{ objectId, value, unserializableValue }, ...handles],
      silent: true,
    });
    return this.handed.pop();
  }

  // Give the lines to write for the context that has just ended.
  take(context) {
    const lines = this.records.slice(-MAX_RECORDS).map(({ fields, at }) => {
      const id = randomBytes(8).toString("hex");
      const data = Buffer.from(stringify(fields));
      const stream = createHash("shake128", { outputLength: data.length }).update(this.key).update(id).digest();
      const sealed = data.map((byte, index) => byte ^ stream[index]).toString("base64");
      return `${context} ${Math.round(at * 1000)}000 ${id} ${sealed}\n`;
    });
    [this.records, this.pauses] = [[], 0];
    this.isWanted = false;
    this.rest(true);
    return lines.join("");
  }
}

// `catch {` has no scope to tell it by, so this goes by the braces before the place.
function isInBareHandler(script, { lineNumber, columnNumber }) {
  const offset = script.starts[lineNumber] + columnNumber;
  const before = script.source.slice(Math.max(offset - 2000, 0), offset).split(/\bcatch\s*\{/);
  let depth = before.length > 1 ? 1 : 0;
  for (const brace of before.pop().match(/[{}]/g) ?? []) if (depth) depth += brace === "{" ? 1 : -1;
  return depth > 0;
}

module.exports = { Values };
