// Reads a leaked file in the browser, and submits only the public parts of the credentials in it.
import { find, maxSize } from "./leak/find.js";

/** @param {string} base starts each path */
export function start(base) {
  const drop = document.getElementById("drop");
  const file = /** @type {HTMLInputElement} */ (document.getElementById("leak-file"));
  const text = /** @type {HTMLTextAreaElement} */ (document.getElementById("leak-text"));
  const form = /** @type {HTMLFormElement} */ (document.getElementById("leak-form"));
  const problem = document.getElementById("leak-problem");

  async function tokenKeys() {
    const response = await fetch(`${base}/contain/keys`);
    if (!response.ok) throw new Error(await response.text());
    return response.json();
  }

  /** @param {Blob[]} leaks */
  async function read(leaks) {
    problem.hidden = true;
    document.body.classList.add("busy");
    try {
      if (leaks.length !== 1) throw new Error("Give one file at a time: each is an incident of its own.");
      const enoughToRefuse = leaks[0].slice(0, maxSize + 1);
      const credentials = await find(new Uint8Array(await enoughToRefuse.arrayBuffer()), tokenKeys);
      form.elements.credentials.value = JSON.stringify({ credentials });
      text.value = ""; // or the browser would keep it in its history
      form.submit();
    } catch (error) {
      problem.textContent = error.message;
      problem.hidden = false;
      document.body.classList.remove("busy");
    }
    file.value = "";
  }

  file.addEventListener("change", () => read([...file.files]));
  document.getElementById("leak-read").addEventListener("click", () => read([new Blob([text.value])]));
  // A file that misses the box would otherwise replace the page.
  addEventListener("dragover", (event) => (event.preventDefault(), drop.classList.add("over")));
  addEventListener("dragleave", () => drop.classList.remove("over"));
  addEventListener("drop", (event) => {
    drop.classList.remove("over");
    if (event.dataTransfer.files.length === 0) return;
    event.preventDefault();
    read([...event.dataTransfer.files]);
  });
  drop.dataset.ready = "";
}
