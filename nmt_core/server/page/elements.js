// Text is inserted only through textContent, so it is never parsed as markup.
export const getElement = (id) => document.getElementById(id);

export const createElement = (tag, properties) =>
  Object.assign(document.createElement(tag), properties);

export function setText(id, text) {
  // Rewriting a live region with the same text would announce it again.
  if (getElement(id).textContent !== text) getElement(id).textContent = text;
}
