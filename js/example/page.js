import { Archive } from "dusq";

import { embedder, similarity } from "./minilm.js";

const [status, form, button, list] = ["p", "form", "button", "ol"].map((tag) =>
  document.querySelector(tag),
);

try {
  const bytes = await (await fetch("minilm.dusq")).arrayBuffer();
  const started = performance.now();
  const archive = await Archive.open(bytes);
  const model = archive.restore("onnx/model.onnx");
  const time = performance.now() - started;
  const embed = await embedder(model, (name) => archive.restore(name));

  form.onsubmit = async (event) => {
    event.preventDefault();
    const [question, ranked] = [await embed(form.question.value), []];
    for (const answer of form.answers.value.split("\n").filter(Boolean)) {
      ranked.push([similarity(question, await embed(answer)), answer]);
    }
    list.replaceChildren();
    for (const [score, answer] of ranked.sort(([a], [b]) => b - a)) {
      list.appendChild(document.createElement("li")).textContent = `${score.toFixed(3)} ${answer}`;
    }
  };
  const [fetched, restored] = [bytes, model].map((each) => (each.byteLength / 1e6).toFixed(1));
  status.textContent = `Fetched ${fetched} MB, and restored ${restored} MB in ${time.toFixed()} ms.`;
  button.disabled = false;
} catch (error) {
  status.textContent = `Failed: ${error.message}`;
}
