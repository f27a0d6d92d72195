// A reporter for Vitest.
import { createRequire } from "node:module";

const require = createRequire(import.meta.url);
const { send } = require("./events.cjs");

const SETUP = require.resolve("./vitest_setup.mjs");
const meantToRun = new Set(); // of ids

function note(task) {
  if (task.mode === "run") meantToRun.add(task.id);
  task.tasks?.forEach(note);
}

function account(errors) {
  const parts = errors.map((error) => {
    const frames = error.stacks?.map(({ file, line, column }) => `    at ${file}:${line}:${column}`);
    const stack = frames?.length ? frames : String(error.stack ?? "").split("\n").filter((line) => /^\s+at /.test(line));
    const { id, loc, frame } = error.__vitest_rollup_error__ ?? error; // of a file that cannot be parsed
    if (loc) stack.unshift(`    at ${loc.file ?? id}:${loc.line}`);
    return [`${error.name ?? "Error"}: ${error.message}`, error.diff, frame, ...stack].filter(Boolean).join("\n");
  });
  return parts.join("\n");
}

// A hook that fails before a block's tests makes Vitest skip them, so they are given its error.
function report(file, block, titles, inherited) {
  const own = block.result?.errors ?? [];
  let blamed = 0;
  for (const task of block.tasks) {
    const names = [...titles, task.name];
    if (task.tasks) {
      blamed += report(file, task, names, [...inherited, ...own]);
      continue;
    }
    const { state, errors = [], duration = 0, retryCount, pending } = task.result ?? {};
    const ran = state === "pass" || state === "fail";
    const kept = !ran && !pending && meantToRun.has(task.id) ? [...inherited, ...own] : [];
    blamed += kept.length;
    send("test", {
      file,
      name: names.join(" > "),
      title: task.name,
      line: task.location?.line,
      verdict: state === "fail" || kept.length || (ran && retryCount) ? "failed" : ran ? "passed" : "skipped",
      detail: account([...errors, ...kept]),
      seconds: duration / 1000,
    });
  }
  if (own.length && !blamed) send("error", { file, detail: account(own) });
  return blamed;
}

export default class Reporter {
  reported = new Set();

  // A setup file that is named on the command line would replace the project's own.
  onInit(vitest) {
    this.vitest = vitest;
    for (const project of vitest.projects) (project.vite ?? project.server).config.server.fs.allow.push(SETUP);
    for (const config of new Set([vitest.config, ...vitest.projects.map((project) => project.config)])) {
      const named = [config.setupFiles, config.globalSetup, config.snapshotSerializers, config.runner, config.config];
      send("judges", { files: [...named.flat(), ...(vitest.vite ?? vitest.server).config.configFileDependencies] });
      const isInNode = !config.browser?.enabled && /^(vm)?(forks|threads)$/i.test(config.pool ?? "forks");
      if (isInNode) config.setupFiles = [SETUP, ...config.setupFiles];
      config.includeTaskLocation = true;
      config.snapshotOptions.updateSnapshot = "none";
      config.bail = 0;
      config.coverage.enabled = false;
    }
    vitest.coverageProvider &&= undefined;
  }

  onTestModuleCollected({ task }) {
    if (task) note(task);
  }

  // Its name before Vitest 3.
  onCollected(files = []) {
    files.forEach(note);
  }

  onTestModuleEnd({ task }) {
    if (!task || this.reported.has(task.id)) return;
    this.reported.add(task.id);
    report(task.filepath, task, [], []);
  }

  onTestRunEnd() {
    if (this.hasEnded) return;
    this.hasEnded = true;
    for (const task of this.vitest.state.getFiles()) this.onTestModuleEnd({ task });
    for (const error of this.vitest.config.dangerouslyIgnoreUnhandledErrors ? [] : this.vitest.state.getUnhandledErrors()) {
      send("error", { file: error.VITEST_TEST_PATH, detail: account([error]) });
    }
    send("end");
  }

  // Its name before Vitest 3.
  onFinished() {
    this.onTestRunEnd();
  }
}
