// What the page keeps about its reader: language, theme and token.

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
