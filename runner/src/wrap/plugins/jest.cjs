// Writes Jest's results as CTRF, beside this file. Unlike a reporter, a processor takes nothing from the user's own.
const { writeFileSync } = require("node:fs");
const { basename, join } = require("node:path");

/**
 * @typedef {{ fullName: string, ancestorTitles: string[], status: string, duration?: number | null,
 *   failureMessages: string[], invocations?: number }} Test
 * @typedef {{ testFilePath: string, testExecError?: unknown, failureMessage?: string | null, testResults: Test[] }} File
 */

/** @param {File} file */
function testsOf({ testFilePath: filePath, testExecError, failureMessage, testResults }) {
  const tests = testResults.map((test) => ({
    name: test.fullName,
    suite: [basename(filePath), ...test.ancestorTitles].join(" > "),
    status: test.status === "passed" || test.status === "failed" ? test.status : "skipped",
    duration: test.duration,
    message: test.failureMessages[0]?.split("\n    at ")[0],
    trace: test.failureMessages.join("\n"),
    retries: (test.invocations ?? 1) - 1,
    filePath,
  }));
  // The file did not load, or failed outside its tests.
  const own = { name: `./${basename(filePath)}`, status: "failed", message: failureMessage, filePath };
  return testExecError ? [...tests, own] : tests;
}

/** @param {{ testResults: File[] }} run */
module.exports = (run) => {
  const results = { tool: { name: "jest" }, tests: run.testResults.flatMap(testsOf) };
  writeFileSync(join(__dirname, "report.json"), JSON.stringify({ reportFormat: "CTRF", results }));
  return run;
};
