// Starts what each page needs. Pages and forms work without it, apart from live updates and reading a leak.
import { follow } from "./live.js";

const base = document.body.dataset.base;

if ("live" in document.body.dataset) follow(base);
if (document.getElementById("drop")) (await import("./contain.js")).start(base);

// A dry run asks the clusters, which takes a moment.
const busy = () => document.body.classList.add("busy");
addEventListener("submit", busy);
addEventListener("pageshow", () => document.body.classList.remove("busy"));
addEventListener("click", async (event) => {
  const target = /** @type {Element} */ (event.target);
  if (target.closest('a[href*="/do/"], a[href$="/doctor"]') && !event.ctrlKey && !event.metaKey) busy();
  if (target.matches("[data-copy]")) {
    await navigator.clipboard.writeText(target.previousElementSibling.textContent);
    target.textContent = "Copied";
  }
});
