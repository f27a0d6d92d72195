// A reporter for `node --test`.
"use strict";

const { resolve } = require("path");
const { fileURLToPath } = require("url");
const { inspect } = require("util");
const { send } = require("./events.cjs");

const MAX_PRINTED_CHARACTERS = 16_000;

function account(error) {
  const cause = error.cause ?? error;
  return typeof cause === "string" ? cause : (cause.stack ?? inspect(cause));
}

module.exports = async function* report(events) {
  const titles = [];
  const printed = new Map(); // by file
  const tests = []; // they wait for the block around them, whose hook may be why they were cancelled
  for await (const { type, data } of events) {
    const file = data.file && (data.file.startsWith("file:") ? fileURLToPath(data.file) : resolve(data.file));
    if (type === "test:start") {
      titles.splice(data.nesting, Infinity, data.name);
    } else if (type === "test:stderr" || (type === "test:diagnostic" && data.message.startsWith("Error"))) {
      printed.set(file, `${printed.get(file) ?? ""}${data.message}`.slice(-MAX_PRINTED_CHARACTERS));
    } else if (type === "test:pass" || type === "test:fail") {
      const { error, type: kind, duration_ms } = data.details;
      const isOwn = error && error.failureType !== "subtestsFailed";
      const isFile = data.nesting === 0 && resolve(data.name) === file;
      const detail = isOwn ? `${isFile ? (printed.get(file) ?? "") : ""}\n${account(error)}` : "";
      const cancelled = isOwn ? tests.filter((each) => each.isCancelled && each.nesting > data.nesting) : [];
      for (const each of cancelled) Object.assign(each, { detail, isCancelled: false });
      if (kind !== "suite" && !(isFile && error)) {
        tests.push({
          event: "test",
          file,
          name: isFile ? "" : [...titles.slice(0, data.nesting), data.name].join(" > "),
          title: data.name,
          line: data.line,
          verdict: data.skip || data.todo ? "skipped" : isOwn ? "failed" : "passed",
          detail,
          seconds: duration_ms / 1000,
          nesting: data.nesting,
          isCancelled: error?.failureType === "cancelledByParent",
        });
      } else if (isOwn && !cancelled.length) {
        tests.push({ event: "error", file, detail });
      }
      if (data.nesting === 0) for (const test of tests.splice(0)) send(test.event, test);
    }
  }
  send("end");
};
