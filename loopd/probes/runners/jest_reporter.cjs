// A reporter for Jest.
"use strict";

const { loadTracer, send } = require("./events.cjs");

const SETUP = require.resolve("./jest_setup.cjs");
const VERDICTS = { passed: "passed", failed: "failed" };

module.exports = class Reporter {
  constructor(globalConfig) {
    loadTracer();
    send("judges", { files: [globalConfig.globalSetup, globalConfig.globalTeardown, globalConfig.testSequencer] });
  }

  // A setup file that is named on the command line would replace the project's own.
  onTestFileStart({ context }) {
    const { config } = context;
    if (config.setupFilesAfterEnv.includes(SETUP)) return;
    const single = ["globalSetup", "globalTeardown", "testEnvironment", "testRunner", "resolver", "snapshotResolver"];
    const lists = [config.setupFiles, config.setupFilesAfterEnv, config.snapshotSerializers];
    const transformers = config.transform.map(([, file]) => file);
    send("judges", { files: [...single.map((key) => config[key]), ...lists.flat(), ...transformers] });
    context.config = {
      ...config,
      setupFilesAfterEnv: [SETUP, ...config.setupFilesAfterEnv],
      transformIgnorePatterns: [...config.transformIgnorePatterns, "/loopd/probes/runners/"],
      unmockedModulePathPatterns: [...(config.unmockedModulePathPatterns ?? []), "/loopd/probes/runners/"],
    };
  }

  onTestFileResult({ path: file }, { testResults, testExecError, failureMessage }) {
    for (const test of testResults) {
      const retried = test.status === "passed" && test.invocations > 1;
      const errors = retried ? [...(test.retryReasons ?? []), "Failed, and Jest ran it again."] : test.failureMessages;
      send("test", {
        file,
        name: test.fullName,
        title: test.title,
        line: test.location?.line,
        verdict: retried ? "failed" : (VERDICTS[test.status] ?? "skipped"),
        detail: errors.join("\n"),
        seconds: (test.duration ?? 0) / 1000,
      });
    }
    if (!testExecError) return;
    // Jest's own account lists the file's failed tests too.
    send("error", { file, detail: (!testResults.length && failureMessage) || testExecError.stack || testExecError.message });
  }

  onRunComplete(_contexts, { runExecError }) {
    if (runExecError) send("error", { detail: runExecError.stack || runExecError.message });
    send("end");
  }
};
