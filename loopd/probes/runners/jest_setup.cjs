// The first of Jest's setup files.
"use strict";

const { afterEach, beforeEach, expect } = require("@jest/globals");
const { matchers } = globalThis[Symbol.for("$$jest-matchers-object")] ?? {};
const { start, stop } = require("./watch.cjs").watcher({ globalThis, expect, matchers });
const { getState } = expect;

beforeEach(() => start(getState().testPath, getState().currentTestName));
afterEach(() => stop(getState().testPath, getState().currentTestName));
