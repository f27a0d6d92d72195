// Records the requests that a test's own process serves, as under supertest.
"use strict";

const { subscribe, unsubscribe } = require("diagnostics_channel");

const CHANNEL = "http.server.request.start";
const KEPT_EXCHANGES = 10;
const MAX_BODY_BYTES = 100_000;

// Keep what passes through these methods of a stream.
function tap(stream, ...methods) {
  const chunks = [];
  let size = 0;
  for (const method of methods) {
    const original = stream[method];
    stream[method] = function (chunk, ...rest) {
      if (size < MAX_BODY_BYTES && (typeof chunk === "string" || ArrayBuffer.isView(chunk))) {
        chunks.push(Buffer.from(chunk.slice(0, MAX_BODY_BYTES)));
        size += chunk.length;
      }
      return original.call(this, chunk, ...rest);
    };
  }
  return () => Buffer.concat(chunks).toString();
}

// Start to record. The function that this gives stops, and gives the last few exchanges and their number.
function record() {
  const calls = [];
  let count = 0;
  function served({ request, response }) {
    const { method, url } = request; // a router changes them
    calls.push({ method, url, response, sent: tap(request, "push"), received: tap(response, "write", "end") });
    if (++count > KEPT_EXCHANGES) calls.shift();
  }
  subscribe?.(CHANNEL, served);
  return () => {
    unsubscribe?.(CHANNEL, served);
    const found = calls.map(({ method, url, response, sent, received }) => ({
      method,
      url,
      status: response.headersSent ? response.statusCode : null,
      sent: sent(),
      received: response.getHeader("content-encoding") ? "" : received(),
    }));
    return { calls: found, count };
  };
}

module.exports = { record };
