// A Playwright reporter that writes CTRF beside this file, and prints nothing.
const { writeFileSync } = require("node:fs");
const { join } = require("node:path");

/**
 * @typedef {{ message?: string, stack?: string, location?: { file: string, line: number } }} Failure
 * @typedef {{ status: string, duration: number, errors: Failure[], stdout: unknown[], stderr: unknown[] }} Attempt
 * @typedef {{ title: string, titlePath(): string[], outcome(): string, results: Attempt[],
 *   location: { file: string, line: number } }} Test
 */

/** @param {Test} test */
function toCtrf(test) {
  const [last, outcome] = [test.results.at(-1), test.outcome()];
  const errors = (outcome === "flaky" ? test.results[0] : last)?.errors ?? [];
  const { file, line } = errors[0]?.location ?? test.location;
  return {
    name: test.title,
    suite: test.titlePath().slice(0, -1).filter(Boolean).join(" > "),
    status: outcome === "unexpected" ? "failed" : outcome === "skipped" ? "skipped" : "passed",
    duration: last?.duration,
    retries: Math.max(test.results.length - 1, 0),
    ...(outcome === "expected" ? {} : { message: errors[0]?.message, trace: errors.map((own) => own.stack).join("\n") }),
    stdout: last?.stdout.map(String),
    stderr: last?.stderr.map(String),
    filePath: file,
    line,
  };
}

module.exports = class {
  /** @type {{ allTests(): Test[] } | undefined} */
  suite;
  /** @type {object[]} */
  errors = [];

  printsToStdio = () => false;

  /**
   * @param {unknown} _config
   * @param {{ allTests(): Test[] }} suite
   */
  onBegin(_config, suite) {
    this.suite = suite;
  }

  /** @param {Failure} error One outside any test, which is reported as a file that did not load would be. */
  onError({ message, stack }) {
    this.errors.push({ name: "./playwright.config.js", status: "failed", message, trace: stack });
  }

  onEnd() {
    const results = { tool: { name: "playwright" }, tests: [...(this.suite?.allTests().map(toCtrf) ?? []), ...this.errors] };
    writeFileSync(join(__dirname, "report.json"), JSON.stringify({ reportFormat: "CTRF", results }));
  }
};
