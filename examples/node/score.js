// Score raw rows with an exported model: node score.js model.onnx < rows.json
import { json } from "node:stream/consumers";
import { InferenceSession, Tensor } from "onnxruntime-node";

const session = await InferenceSession.create(process.argv[2]);
const rows = await json(process.stdin);

function tensor({ name, type, shape: [, width] }) {
  const cells = rows.map((row) => row[name]);
  if (type === "string") return new Tensor(type, cells.map((cell) => String(cell ?? "")));
  const text = cells.find((cell) => typeof cell === "string" && Number.isNaN(Number(cell)));
  if (text) throw new TypeError(`${name} takes numbers (a time in epoch seconds), not "${text}"`);
  if (!width) return new Tensor(type, cells.map((cell) => (cell === "" ? NaN : (cell ?? NaN))));
  const vectors = cells.flatMap((cell) => cell ?? Array(width).fill(NaN));
  return new Tensor(type, vectors, [rows.length, width]);
}

const inputs = Object.fromEntries(session.inputMetadata.map((input) => [input.name, tensor(input)]));
const outputs = await session.run(inputs);
const scores = Object.fromEntries(session.outputNames.map((name) => [name, [...outputs[name].data]]));
// A model of one yes-or-no label has one output. Any other has one for each outcome.
console.log(JSON.stringify(scores.probability ?? scores));
