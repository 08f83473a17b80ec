// Writes the files in ../testdata. The same seed gives the same files.
//
//   npm install && npm run generate [seed]
import { writeFileSync } from "node:fs";
import { Drawer } from "./draw.js";
import { run } from "./run.js";

const seed = Number(process.argv[2] ?? 1);
if (!Number.isInteger(seed) || seed < 1) {
  throw new Error(`the seed is ${process.argv[2]}; it must be a whole number above 0`);
}

function write(name, count, draw) {
  const lines = [];
  while (lines.length < count) {
    const pipeline = draw();
    const result = run(pipeline);
    if (result) {
      lines.push(JSON.stringify({ name: `${name}-${seed}-${lines.length + 1}`, pipeline, ...result }) + "\n");
    }
  }
  writeFileSync(new URL(`../testdata/${name}.jsonl`, import.meta.url), lines.join(""));
}

const drawer = new Drawer(seed);
write("retry", 200, () => drawer.retried());
write("operators", 1300, () => drawer.pipeline(drawer.between(1, 4)));
write("replay", 600, () => drawer.combined(drawer.between(1, 2)));
