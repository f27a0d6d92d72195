// Trace a Node service. Each connection to coverage.sock gets the lines that have run since the last.
const fs = require("fs");
const path = require("path");
const { fileURLToPath } = require("url");

const root = process.cwd();
const session = new (require("inspector").Session)();
session.connect();
session.post("Profiler.enable");
session.post("Profiler.startPreciseCoverage", { callCount: true, detailed: true });

function linesRun(file, functions) {
  const text = fs.readFileSync(file, "utf8");
  const ran = new Uint8Array(text.length);
  // A range overrides those around it.
  const ranges = functions.flatMap((each) => each.ranges);
  ranges.sort((a, b) => a.startOffset - b.startOffset || b.endOffset - a.endOffset);
  for (const range of ranges) ran.fill(range.count ? 1 : 0, range.startOffset, range.endOffset);
  let offset = 0;
  return text.split("\n").flatMap((line, index) => {
    const word = /^\s*(\/[/*]|\*)/.test(line) ? -1 : line.search(/\w/);
    const hasRun = word >= 0 && ran[offset + word];
    offset += line.length + 1;
    return hasRun ? [index + 1] : [];
  });
}

function answer(connection) {
  session.post("Profiler.takePreciseCoverage", (_, { result }) => {
    const files = {};
    for (const { url, functions } of result.filter((script) => script.url.startsWith("file:"))) {
      const file = path.relative(root, fileURLToPath(url));
      if (!file.startsWith("..")) files[file] = linesRun(fileURLToPath(url), functions);
    }
    connection.end(JSON.stringify(files));
  });
}

require("net").createServer(answer).listen("coverage.sock").unref();
