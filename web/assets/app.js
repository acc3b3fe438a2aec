// Makes the pages quicker: filters and search apply as they change, and text can be copied. All works without it.

const TYPING_PAUSE_MS = 200;
const REFRESH_MS = 10_000;
const root = document.documentElement;

/** @type {AbortController | undefined} */
let loading;
/** @type {ReturnType<typeof setTimeout> | undefined} */
let typing;
/** What the page shows. A move to an anchor leaves it as it is. */
let shown = location.pathname + location.search;

root.classList.add("scripted");
try {
  root.dataset.theme = localStorage.getItem("flakescope-theme") ?? "";
} catch {
  // Storage is off, so the system's theme holds.
}

function switchTheme() {
  const isDark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  root.dataset.theme = isDark ? "light" : "dark";
  try {
    localStorage.setItem("flakescope-theme", root.dataset.theme);
  } catch {
    // It holds for this page only.
  }
}

/** @param {string} text */
function announce(text) {
  document.getElementById("announcer")?.replaceChildren(text);
}

function enhance() {
  for (const button of document.querySelectorAll("button[hidden]")) button.removeAttribute("hidden");
  const current = document.querySelector(".side [aria-current]");
  if (current instanceof HTMLElement) current.parentElement?.scrollTo({ left: current.offsetLeft - 120 });
}

/**
 * Shows another view of this page in place, and keeps the reader's focus and caret.
 * @param {string} url
 * @param {"pushState" | "replaceState"} record
 * @param {() => void} onFailure
 */
async function show(url, record, onFailure = () => location.assign(url)) {
  loading?.abort();
  loading = new AbortController();
  const { signal } = loading;
  document.querySelector("main")?.setAttribute("aria-busy", "true");
  try {
    const page = new DOMParser().parseFromString(await (await fetch(url, { signal })).text(), "text/html");
    const [shell, focused] = [page.querySelector(".shell"), document.activeElement];
    if (!shell) throw new Error("the reply is no page");
    const isTyping = focused instanceof HTMLInputElement && focused.type === "search";
    if (isTyping) page.getElementById(focused.id)?.replaceWith(focused);
    document.querySelector(".shell")?.replaceWith(shell);
    if (focused?.id) document.getElementById(focused.id)?.focus({ preventScroll: true });
    document.title = page.title;
    history[record](null, "", url);
    shown = location.pathname + location.search;
    enhance();
  } catch {
    if (!signal.aborted) onFailure();
  }
}

/**
 * @param {HTMLFormElement} form
 * @param {"pushState" | "replaceState"} record
 */
async function apply(form, record) {
  const url = new URL(form.action);
  for (const [name, value] of new FormData(form)) {
    if (value !== "" || name === "suite") url.searchParams.append(name, String(value));
  }
  await show(url.href, record);
  announce("The results are updated.");
}

/** @param {HTMLElement} button */
async function copy(button) {
  const source = document.getElementById(button.dataset.copy ?? "");
  if (!source) return;
  const text = source.textContent ?? "";
  button.dataset.label ??= button.textContent ?? "";
  try {
    await navigator.clipboard.writeText(source.closest("[data-links]") ? text.replaceAll("](/", `](${location.origin}/`) : text);
    button.textContent = "Copied";
  } catch {
    // Plain HTTP has no clipboard, so the text is selected for the reader to copy.
    source.closest("details")?.setAttribute("open", "");
    source.scrollIntoView({ block: "nearest" });
    getSelection()?.selectAllChildren(source);
    button.textContent = "Selected";
  }
  announce(button.textContent);
  setTimeout(() => button.replaceChildren(button.dataset.label ?? ""), 1500);
}

/** @param {Event} event */
function liveForm({ target }) {
  const form = target instanceof Element ? target.closest("form[data-live]") : null;
  return form instanceof HTMLFormElement ? form : null;
}

addEventListener("DOMContentLoaded", enhance);
addEventListener("popstate", () => shown === location.pathname + location.search || location.reload());
addEventListener("submit", (event) => {
  const form = liveForm(event);
  if (!form) return;
  event.preventDefault();
  clearTimeout(typing);
  void apply(form, "pushState");
});
addEventListener("input", (event) => {
  const [form, field] = [liveForm(event), event.target];
  if (!form || (event instanceof InputEvent && event.isComposing)) return;
  clearTimeout(typing);
  if (field instanceof HTMLSelectElement) {
    void apply(form, "pushState");
  } else if (field instanceof HTMLInputElement && field.type === "search") {
    typing = setTimeout(() => apply(field.form ?? form, "replaceState"), TYPING_PAUSE_MS);
  } else if (field instanceof HTMLInputElement && field.type === "date" && !field.value.startsWith("0")) {
    // A year that is still being typed starts with a zero.
    typing = setTimeout(() => apply(form, "pushState"), 4 * TYPING_PAUSE_MS);
  }
});
addEventListener("click", ({ target }) => {
  const button = target instanceof Element ? target.closest("button") : null;
  if (button?.id === "theme") switchTheme();
  if (button?.dataset.copy) void copy(button);
});
addEventListener("keydown", (event) => {
  const search = document.getElementById("search");
  if (event.key !== "/" || !search || event.target instanceof HTMLInputElement) return;
  event.preventDefault();
  search.focus();
});
setInterval(() => {
  const notice = document.querySelector("[data-refresh]");
  // Replacing the page would take a selection, or a place on a link, from its reader.
  const isInUse = getSelection()?.isCollapsed === false || document.activeElement?.matches(":focus-visible:not(main)");
  if (!notice || document.hidden || isInUse) return;
  void show(location.href, "replaceState", () => {
    notice.removeAttribute("hidden");
    document.querySelector("main")?.removeAttribute("aria-busy");
  });
}, REFRESH_MS);
