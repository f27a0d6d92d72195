// Records the lines that a Node service executes, from V8's precise coverage. Built-in modules only.
// loopd/trace/records.py describes the format.
"use strict";

const fs = require("fs");
const path = require("path");

const { LOOPD_TRACE: folder, LOOPD_TRACE_KEY: key, LOOPD_TREE: tree, LOOPD_WORKTREE: worktree } = process.env;
const { appendFileSync, readFileSync } = fs;
const PACKAGE_MANAGER = /^(npm|npx|pnpm|pnpx|yarn|corepack)(-cli)?(\.c?js)?$/;

function isOurs(file) {
  const inside = file.startsWith(worktree + path.sep) || file.startsWith(tree + path.sep);
  return inside && !file.includes("/node_modules/");
}

// Nothing that goes wrong here may reach the service.
function quietly(action) {
  try {
    action();
  } catch {}
}

function connect(session) {
  session.connect();
  // A session on its own thread answers at once.
  return (method, parameters) => {
    let answer;
    session.post(method, parameters, (_error, result) => (answer = result));
    return answer;
  };
}

function watchReads(opened) {
  for (const [owner, name] of [[fs, "readFileSync"], [fs, "readFile"], [fs.promises, "readFile"]]) {
    owner[name] = new Proxy(owner[name], {
      apply(read, self, parameters) {
        quietly(() => {
          const given = parameters[0];
          const file = path.resolve(given instanceof URL ? require("url").fileURLToPath(given) : given);
          if (isOurs(file)) opened.add(file);
        });
        return Reflect.apply(read, self, parameters);
      },
    });
  }
}

function start() {
  const currentContext = () => new Uint32Array(Uint8Array.from(readFileSync(path.join(folder, "context"))).buffer)[0];
  currentContext(); // throws if loopd has gone
  const session = new (require("inspector").Session)();
  const post = connect(session);
  const scripts = new (require("./scripts.cjs").Scripts)(post, isOurs);
  const output = path.join(folder, `${process.pid}-${process.hrtime.bigint()}`);
  const numbers = new Map();
  const opened = new Set();
  let values;

  function watchValues() {
    if (!values) {
      values = new (require("./values.cjs").Values)(post, scripts, key);
      session.on("Debugger.paused", ({ params }) => {
        quietly(() => values.paused(params));
        post("Debugger.resume");
      });
    }
    values.arm();
  }

  function report(context) {
    const ran = scripts.linesOf(post("Profiler.takePreciseCoverage").result);
    for (const file of opened) if (!ran.has(file)) ran.set(file, [0]);
    opened.clear();
    let text = "";
    for (const [file, lines] of ran) {
      if (!numbers.has(file)) {
        text += `file ${numbers.size} ${Buffer.from(file).toString("hex")}\n`;
        numbers.set(file, numbers.size);
      }
      text += `${context} ${numbers.get(file)} ${[...lines].join(" ")}\n`;
    }
    if (text) appendFileSync(`${output}.records`, text);
    if (values) appendFileSync(`${output}.values`, values.take(context));
  }

  post("Profiler.enable");
  post("Profiler.startPreciseCoverage", { callCount: true, detailed: true });
  watchReads(opened);
  process.on("exit", () => quietly(() => report(currentContext())));

  const socket = require("net").connect(path.join(folder, "socket"));
  socket.unref();
  socket.on("error", () => {});
  socket.on("data", (question) => {
    const [context, wantsValues] = String(question).split(" ").map(Number);
    quietly(() => report(context));
    if (wantsValues) quietly(watchValues);
    socket.write(".");
  });
}

quietly(() => {
  const launcher = PACKAGE_MANAGER.test(path.basename(process.argv[1] || ""));
  if (folder && !launcher && require("worker_threads").isMainThread) start();
});
