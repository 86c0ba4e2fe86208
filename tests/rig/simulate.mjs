// Reads IAM simulations as JSON on standard input and prints each one's verdict. Run in the evaluator's folder.
import { readFileSync } from "node:fs";
import { createRequire } from "node:module";

const { runSimulation } = createRequire(`${process.cwd()}/`)("@cloud-copilot/iam-simulate");

const verdicts = [];
for (const simulation of JSON.parse(readFileSync(0, "utf8"))) {
  const answer = await runSimulation(simulation, {});
  verdicts.push(answer.resultType === "error" ? JSON.stringify(answer.errors) : answer.overallResult);
}
console.log(JSON.stringify(verdicts));
