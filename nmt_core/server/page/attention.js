import { createElement } from "./elements.js";

function createHeaderCell(word, scope) {
  const cell = createElement("th", { scope, title: word });
  cell.append(createElement("span", { textContent: word, dir: "auto" }));
  return cell;
}

/** Return a table of `weights` in a container that scrolls by keyboard. */
export function createAttentionMap({ source, target, weights }, sentenceIndex) {
  const table = createElement("table");
  const columnHeaders = source.map((word) => createHeaderCell(word, "col"));
  table.insertRow().append(createElement("td"), ...columnHeaders);
  target.forEach((word, rowIndex) => {
    const cells = weights[rowIndex].map((weight) => {
      const cell = createElement("td", { title: weight.toFixed(2) });
      cell.style.setProperty("--weight", `${100 * weight}%`);
      return cell;
    });
    table.insertRow().append(createHeaderCell(word, "row"), ...cells);
  });
  const ariaLabel = `Attention map of sentence ${sentenceIndex + 1}`;
  const container = createElement("div", { tabIndex: 0, role: "group", ariaLabel });
  container.append(table);
  return container;
}
