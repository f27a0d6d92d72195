// Preloaded by `node --test`. Only a test file's own process is watched, and none that it starts.
"use strict";

if (process.env.NODE_TEST_CONTEXT && process.env.LOOPD_RUNNER) {
  require("./events.cjs").loadTracer();
  const { start, stop } = require("./watch.cjs").watcher({});
  const { beforeEach, afterEach } = require("node:test");
  const file = process.argv[1];
  delete process.env.LOOPD_RUNNER;
  beforeEach((test) => start(file, test.fullName ?? test.name));
  afterEach((test) => stop(file, test.fullName ?? test.name));
}
