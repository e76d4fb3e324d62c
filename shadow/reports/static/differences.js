// Counts the differences that are in view, and jumps from one to the next.
// Both sides' marks of one difference have the same data-difference.
const bar = document.querySelector(".jumps");
let current = -1;

function differences() {
  const inView = [...document.querySelectorAll("[data-difference]")].filter((element) => element.checkVisibility());
  const groups = [...Map.groupBy(inView, (element) => element.dataset.difference).values()];
  const top = (group) => Math.min(...group.map((element) => element.getBoundingClientRect().top));
  return groups.map((group) => [top(group), group]).sort(([one], [other]) => one - other).map(([, group]) => group);
}

function show(all) {
  document.querySelectorAll(".current").forEach((element) => element.classList.remove("current"));
  all[current]?.forEach((element) => element.classList.add("current"));
  // Each side's table scrolls by itself, so both marks are brought into view before the page is.
  all[current]?.forEach((element) => element.scrollIntoView({ block: "nearest", inline: "center" }));
  all[current]?.[0].scrollIntoView({ block: all[current][0].offsetHeight > innerHeight / 2 ? "start" : "center" });
  bar.hidden = all.length === 0;
  const total = `${all.length} difference${all.length === 1 ? "" : "s"}`;
  bar.querySelector("[aria-live]").textContent = current < 0 ? total : `${current + 1} of ${total}`;
}

function reset() {
  current = -1;
  show(differences());
}

for (const button of bar?.querySelectorAll("button") ?? []) {
  button.addEventListener("click", () => {
    const all = differences();
    const step = Number(button.value);
    current = current < 0 && step < 0 ? all.length - 1 : (current + step + all.length) % all.length;
    show(all);
  });
}
if (bar) {
  document.querySelector(".raw-switch input")?.addEventListener("change", reset);
  reset();
}
