import { fetchJson } from "./api.js";
import { createAttentionMap } from "./attention.js";
import { createElement, getElement, setText } from "./elements.js";

const DEBOUNCE_MS = 150;
const ALTERNATIVE_COUNT = 3;

let controller;

function renderSection(id, children) {
  getElement(id).replaceChildren(...children);
  getElement(id).closest("section").hidden = children.length === 0;
}

function setBusy(isBusy) {
  getElement("translation").ariaBusy = isBusy;
  getElement("copy").disabled = isBusy || !getElement("translation").textContent;
  setText("status", isBusy ? "Translating…" : "");
}

function renderResult({ translatedText = "", alternatives = [], attention = [], cut, error }) {
  setText("translation", translatedText);
  setText("error", error ?? (cut ? "The translation was truncated at the length limit." : ""));
  renderSection("alternatives", alternatives.map((textContent) => createElement("li", { textContent })));
  renderSection("attention", attention.map(createAttentionMap));
}

/** Replace the result with the translation of the current text, and abort any earlier request. */
export async function translateText(languages) {
  controller?.abort();
  const { signal } = (controller = new AbortController());
  const q = getElement("source").value;
  let result = {};
  if (q.trim()) {
    setBusy(true);
    await new Promise((resolve) => setTimeout(resolve, DEBOUNCE_MS));
    result = await fetchJson("translate", {
      method: "POST",
      headers: { "Content-Type": "application/json" },
      body: JSON.stringify({ q, ...languages, alternatives: ALTERNATIVE_COUNT, attention: "words" }),
      signal,
      onRetry: (message) => renderResult({ error: `${message} Retrying…` }),
    }).catch((error) => ({ error: error.message }));
    if (signal.aborted) return;
  }
  renderResult(result);
  setBusy(false);
}

export async function copyTranslation() {
  const output = getElement("translation");
  try {
    await navigator.clipboard.writeText(output.textContent);
    setText("status", "Copied");
  } catch {
    // The Clipboard API needs HTTPS or a loopback host.
    getSelection().selectAllChildren(output);
    setText("status", document.execCommand("copy") ? "Copied" : "Press Ctrl+C to copy");
  }
}
