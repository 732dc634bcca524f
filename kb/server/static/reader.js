// What the page keeps for its reader: language, theme, token, typed text, and where each list was left.

import { LABELS } from "./labels.js";

// A browser that blocks site storage throws at the first look. The choices then last until a reload.
function stored(area, key) {
  try {
    return window[area].getItem(key);
  } catch {
    return null;
  }
}

export const reader = {
  language: stored("localStorage", "language") ?? (navigator.language.startsWith("zh") ? "zh" : "en"),
  theme: stored("localStorage", "theme"),
  token: stored("sessionStorage", "token"),
};

export function remember(key, value) {
  reader[key] = value;
  try {
    window[key === "token" ? "sessionStorage" : "localStorage"].setItem(key, value);
  } catch {
    // See `stored`.
  }
}

export function say(label, value = "") {
  return (LABELS[reader.language] ?? LABELS.en)[label].replace("{}", () => value);
}

// What is kept by key outlasts a reload, but not the tab.
const held = new Map();
const unsaved = new Set(); // keys whose value the browser would not store

export const kept = (key) => (held.has(key) ? held.get(key) : JSON.parse(stored("sessionStorage", `kept:${key}`)));

export function keep(key, value) {
  held.set(key, value);
  unsaved.delete(key);
  try {
    sessionStorage.removeItem(`kept:${key}`); // so that no older value outlives one that is too large
    if (value !== null) sessionStorage.setItem(`kept:${key}`, JSON.stringify(value));
  } catch {
    if (typeof value === "string") unsaved.add(key);
  }
}

// Keeps what is typed into `field` until `keep(key, null)`.
export function drafted(field, key) {
  field.value = kept(key) ?? field.value;
  field.addEventListener("input", () => keep(key, field.value || null));
  return field;
}

addEventListener("beforeunload", (event) => unsaved.size && event.preventDefault());
