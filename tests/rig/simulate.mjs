// Answers each line of standard input, an IAM simulation as JSON, with a line that holds its verdict.
// Run in the evaluator's folder.
import { createRequire } from "node:module";
import { createInterface } from "node:readline";

const { runSimulation } = createRequire(`${process.cwd()}/`)("@cloud-copilot/iam-simulate");

for await (const line of createInterface({ input: process.stdin })) {
  const answer = await runSimulation(JSON.parse(line), {});
  console.log(answer.resultType === "error" ? JSON.stringify(answer.errors) : answer.overallResult);
}
