// Runs in each test file's process, before the project's code. It says which test runs, and what has been replaced.
"use strict";

const assert = require("assert");
const { runInThisContext } = require("vm");
const { record } = require("./exchanges.cjs");
const { job, send, traceAs } = require("./events.cjs");

const HANDOVER = Symbol.for("loopd.handover");
const { getOwnPropertyDescriptor, getOwnPropertyNames } = Object;

function functionAt(owner, name) {
  const { value, get } = getOwnPropertyDescriptor(owner, name) ?? {};
  return value ?? get;
}

// Ask V8 which file defines a function. It cannot say for a built-in or a bound one.
function fileOf(value) {
  const session = new (require("inspector").Session)();
  const scripts = new Map();
  let answer;
  const ask = (method, parameters) => (session.post(method, parameters, (_, result) => (answer = result)), answer);
  try {
    runInThisContext("globalThis").loopdAsked = value;
    session.connect();
    session.on("Debugger.scriptParsed", ({ params }) => scripts.set(params.scriptId, params.url));
    ask("Debugger.enable");
    const { objectId } = ask("Runtime.evaluate", { expression: "loopdAsked" }).result;
    const slots = ask("Runtime.getProperties", { objectId, ownProperties: true }).internalProperties;
    const url = scripts.get(slots.find((each) => each.name === "[[FunctionLocation]]").value.value.scriptId);
    return url.startsWith("file:") ? require("url").fileURLToPath(url) : url;
  } catch {
    return "";
  } finally {
    session.disconnect();
  }
}

// `judges` are the runner's objects whose functions decide a verdict.
function watcher(judges) {
  const originals = Object.entries({ assert, "assert.strict": assert.strict, ...judges }).flatMap(([label, owner]) => {
    const names = owner === globalThis ? ["expect", "test", "it", "describe"] : getOwnPropertyNames(owner ?? {});
    const found = names.map((name) => ({ label: `${label}.${name}`, owner, name, original: functionAt(owner, name) }));
    return found.filter((each) => typeof each.original === "function");
  });

  const recordings = new Map(); // by the name of each running test

  function tell(event, fields) {
    try {
      send(event, fields);
    } catch {} // a test may mock the file system
  }

  async function trace(test) {
    await traceAs(test);
    // The tracer fetches values through the global object, and Jest gives each file its own.
    if (!globalThis[HANDOVER]) globalThis[HANDOVER] = runInThisContext("globalThis")[HANDOVER];
  }

  return {
    start(file, name) {
      tell("start", { file, name });
      recordings.set(name, record());
      return job.traced ? trace({ file, name }) : undefined;
    },
    stop(file, name) {
      const replaced = {};
      for (const each of originals) {
        const now = functionAt(each.owner, each.name);
        if (now !== each.original) replaced[each.label] = each.by ??= fileOf(now);
      }
      tell("stop", { file, name, replaced, ...recordings.get(name)?.() });
      recordings.delete(name);
      return job.traced ? traceAs({}) : undefined;
    },
  };
}

module.exports = { watcher };
