// On the review pages, 1 to 5 score the scale in focus and move on to the next. Enter then saves.
// On any page that loads this, a letter presses the link or button that names it in aria-keyshortcuts.
const form = document.querySelector("form.scoring");
const scales = [...document.querySelectorAll("form.scoring fieldset")];

// Keys that are typed while the next page loads are meant for that page, and must not change this label.
let isSent = false;
form?.addEventListener("submit", () => (isSent = true));
window.addEventListener("pageshow", () => (isSent = false));

function score(value) {
  const scale =
    scales.find((fieldset) => fieldset.contains(document.activeElement)) ??
    scales.find((fieldset) => !fieldset.querySelector(":checked")) ??
    scales[0];
  scale.querySelector(`[value="${value}"]`).checked = true;
  const next = scales[scales.indexOf(scale) + 1];
  (next?.querySelector(":checked") ?? next?.querySelector("input") ?? form.querySelector("button")).focus();
}

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  const isScore = scales.length > 0 && /^[1-5]$/.test(event.key);
  if (isScore || (isSent && event.key === "Enter")) event.preventDefault();
  if (isSent || event.repeat) return;
  if (isScore) score(event.key);
  else if (/^[a-z]$/i.test(event.key)) document.querySelector(`[aria-keyshortcuts="${event.key}" i]`)?.click();
});
