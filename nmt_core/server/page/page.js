import { fetchJson } from "./api.js";
import { createElement, getElement, setText } from "./elements.js";
import { cancelFile, enableFileInput, translateFile } from "./files.js";
import { copyTranslation, translateText } from "./text.js";

const onRetry = (message) => setText("error", `${message} Retrying…`);
const [languages, settings] = await Promise.all(
  ["languages", "frontend/settings"].map((route) => fetchJson(route, { onRetry })),
).catch((error) => {
  setText("error", error.message);
  throw error;
});
const directions = languages.flatMap((source) =>
  source.targets.map((code) => ({ source, target: languages.find((each) => each.code === code) })),
);
const selector = getElement("direction");

function getLanguageCodes() {
  const { source, target } = directions[selector.selectedIndex];
  return { source: source.code, target: target.code };
}

function applyDirection() {
  const { source, target } = directions[selector.selectedIndex];
  history.replaceState({ direction: selector.value }, "");
  setText("source-name", source.name);
  setText("target-name", target.name);
  getElement("source").lang = source.code;
  // The text's first letter may be copied from a source in another script.
  for (const id of ["translation", "alternatives"]) {
    Object.assign(getElement(id), { lang: target.code, dir: settings.textDirections[target.code] });
  }
  translateText(getLanguageCodes());
}

selector.append(
  ...directions.map(({ source, target }) =>
    createElement("option", {
      textContent: `${source.name} → ${target.name}`,
      value: `${source.code} ${target.code}`,
    }),
  ),
);
selector.value = history.state?.direction;
selector.selectedIndex = Math.max(selector.selectedIndex, 0);
enableFileInput(settings);

selector.addEventListener("change", () => {
  applyDirection();
  translateFile(getLanguageCodes());
});
getElement("source").addEventListener("input", () => translateText(getLanguageCodes()));
getElement("copy").addEventListener("click", copyTranslation);
getElement("file").addEventListener("change", () => translateFile(getLanguageCodes()));
getElement("cancel-file").addEventListener("click", cancelFile);
// After Back or Reload, the browser restores the text without an input event.
addEventListener("pageshow", applyDirection);
applyDirection();
