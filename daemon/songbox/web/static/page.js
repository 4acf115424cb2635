// Building a page, and asking its server.

export const byId = (id) => document.getElementById(id);

/** An element. Children that are strings become text, never markup; null and false are left out. */
export function element(tag, properties = {}, ...children) {
  const { style, ...others } = properties;
  const made = Object.assign(document.createElement(tag), others);
  Object.assign(made.style, style);
  made.append(...children.filter((child) => child !== null && child !== false));
  return made;
}

export const clamp = (value, low, high) => Math.max(low, Math.min(high, value));

/** "1 syllable", "1,200 syllables". */
export const counted = (count, one, many = `${one}s`) =>
  `${count.toLocaleString("en")} ${count === 1 ? one : many}`;

export const address = (path, query = {}) => `${path}?${new URLSearchParams(query)}`;

/** The server gave no answer at all. */
export class Unreachable extends Error {}

/** The server asks to be tried again later. */
export class Busy extends Error {}

/** The server's answer. A refusal is thrown as an Error with the server's words. */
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
