import { fetchJson } from "./api.js";
import { getElement, setText } from "./elements.js";

let settings;
let controller;

const formatSizeLimit = () => `${settings.fileSizeLimit / 1e6} MB`;

function renderFileState({ status = "", error = "", url }) {
  const hadFocus = document.activeElement === getElement("cancel-file");
  setText("file-status", status);
  setText("file-error", error);
  getElement("cancel-file").hidden = !status;
  getElement("download").hidden = !url;
  if (url) getElement("download").href = url;
  if (hadFocus) getElement(url ? "download" : "file").focus();
}

export function enableFileInput(serverSettings) {
  settings = serverSettings;
  const suffixes = settings.supportedFilesFormat;
  Object.assign(getElement("file"), { accept: suffixes.join(), disabled: false });
  setText("file-limits", `Up to ${formatSizeLimit()}: ${suffixes.join(" ")}`);
}

/** Translate the selected file, if any, and abort any earlier upload. */
export async function translateFile({ source, target }) {
  controller?.abort();
  const { signal } = (controller = new AbortController());
  const [file] = getElement("file").files;
  if (!file) return renderFileState({});
  try {
    if (file.size > settings.fileSizeLimit) {
      throw new Error(`${file.name} exceeds the limit of ${formatSizeLimit()}.`);
    }
    renderFileState({ status: "Translating…" });
    const body = new FormData();
    for (const [name, value] of Object.entries({ source, target, file })) body.append(name, value);
    const { translatedFileUrl } = await fetchJson("translate_file", { method: "POST", body, signal });
    // The browser keeps the result, so the link outlasts the server's copy and its restarts.
    const route = translatedFileUrl.split("/").slice(-3).join("/");
    const response = await fetch(route, { signal });
    if (!response.ok) throw new Error((await response.json()).error);
    const link = getElement("download");
    URL.revokeObjectURL(link.href);
    link.download = decodeURIComponent(route.split("/").at(-1));
    setText("download", `Download ${link.download}`);
    renderFileState({ url: URL.createObjectURL(await response.blob()) });
  } catch (error) {
    if (signal.aborted) return;
    getElement("file").value = ""; // Selecting the same file again then fires a change event.
    renderFileState({ error: error.message });
  }
}

export function cancelFile() {
  controller?.abort();
  getElement("file").value = "";
  renderFileState({});
}
