// How the probes in a JavaScript test runner talk to loopd. loopd/suites/native/events.py describes the format.
"use strict";

const { appendFileSync, readFileSync } = require("fs");
const { connect } = require("net");

const folder = process.env.LOOPD_RUNNER;
const { parse, stringify } = JSON;
const job = parse(readFileSync(`${folder}/job.json`, "utf8"));

function send(event, fields) {
  appendFileSync(`${folder}/events`, `${stringify({ event, ...fields })}\n`);
}

// Have loopd count the lines that run from now on for this test, or for none.
function traceAs(test) {
  return new Promise((resolve) => {
    const socket = connect(`${folder}/socket`, () => socket.write(`${stringify(test)}\n`));
    socket.on("error", () => {}).on("close", () => resolve()).resume();
  });
}

// A script that sets NODE_OPTIONS drops the tracer from them.
function loadTracer() {
  if (job.traced) require("../service/preload.cjs");
}

module.exports = { job, loadTracer, send, traceAs };
