// Builds elements, and sends requests to the server.

export const byId = (id) => document.getElementById(id);

/** Children that are strings become text, never markup. Those that are null or false are left out. */
export function element(tag, properties = {}, ...children) {
  const { style, ...others } = properties;
  const node = Object.assign(document.createElement(tag), others);
  Object.assign(node.style, style);
  node.append(...children.filter((child) => child !== null && child !== false));
  return node;
}

export const span = (className, ...children) => element("span", { className }, ...children);

/** Equal text is left alone, so that the user can select it. */
export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

/** Replaces a node's children unless they are equal, and returns whether it did. */
export function setChildren(node, children, isEqual = (a, b) => a.isEqualNode(b)) {
  const old = node.children;
  if (old.length === children.length && children.every((child, n) => isEqual(child, old[n]))) return false;
  node.replaceChildren(...children);
  return true;
}

export const clamp = (value, low, high) => Math.max(low, Math.min(high, value));

export const number = (count) => count.toLocaleString("en");

export const plural = (count, one, many = `${one}s`) => `${number(count)} ${count === 1 ? one : many}`;

export const address = (path, query = {}) => `${path}?${new URLSearchParams(query)}`;

/** The server gave no answer at all. */
export class Unreachable extends Error {}

/** The server asks to be tried again later. */
export class Busy extends Error {}

/** A refusal is thrown as an Error with the server's message. */
export async function request(url, options) {
  const response = await fetch(url, options).catch(() => {
    throw new Unreachable("songbox is not running.");
  });
  if (!response.ok) {
    const { error } = await response.json().catch(() => ({ error: response.statusText }));
    throw new (response.status === 503 ? Busy : Error)(error);
  }
  return response;
}

export const get = async (path, query, options) => (await request(address(path, query), options)).json();

export async function post(path, body) {
  const headers = { "Content-Type": "application/json" };
  return (await request(path, { method: "POST", headers, body: JSON.stringify(body) })).json();
}
