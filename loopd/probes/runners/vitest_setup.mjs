// The first of Vitest's setup files.
import { createRequire } from "node:module";
import { afterEach, beforeEach, chai, expect } from "vitest";

const require = createRequire(import.meta.url);
require("./events.cjs").loadTracer();
const { watcher } = require("./watch.cjs");
const { start, stop } = watcher({ globalThis, expect, matchers: chai.Assertion.prototype, "chai.assert": chai.assert });

function titles(task) {
  return !task || task.filepath || !task.name ? [] : [...titles(task.suite), task.name];
}

beforeEach(({ task }) => start(task.file.filepath, titles(task).join(" > ")));
afterEach(({ task }) => stop(task.file.filepath, titles(task).join(" > ")));
