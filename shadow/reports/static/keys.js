// On the review page, 1 to 5 score the dimension in focus and move on to the next. Enter then saves.
const form = document.querySelector("form.scoring");
const groups = [...form.querySelectorAll("fieldset")];

document.addEventListener("keydown", (event) => {
  if (!/^[1-5]$/.test(event.key) || event.ctrlKey || event.metaKey || event.altKey) return;
  const group =
    groups.find((each) => each.contains(document.activeElement)) ??
    groups.find((each) => !each.querySelector(":checked"));
  if (!group) return;
  event.preventDefault();
  group.querySelector(`[value="${event.key}"]`).checked = true;
  const next = groups[groups.indexOf(group) + 1];
  (next?.querySelector(":checked") ?? next?.querySelector("input") ?? form.querySelector("button")).focus();
});
