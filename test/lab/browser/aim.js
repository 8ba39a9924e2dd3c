/**
 * Returns the point at which to click an element. The page may change before the click arrives, so a click that lands
 * elsewhere is swallowed, and labClickMissed tells the caller to aim again.
 * @param {string} selector
 * @param {string} text what the element says, or "" for any
 * @returns {{x: number, y: number}}
 */
function aim(selector, text) {
  /** @param {HTMLElement} e */
  const says = (e) => (e.innerText || e.value || e.ariaLabel || "").replace(/\s+/g, " ").trim();
  const find = () => {
    const all = [...document.querySelectorAll(selector)];
    const usable = all.filter((e) => e.checkVisibility() && !e.matches(":disabled"));
    return text ? (usable.find((e) => says(e) === text) ?? usable.find((e) => says(e).includes(text))) : usable[0];
  };
  if (document.readyState !== "complete") throw "the page is still loading";
  const element = find();
  if (!element) throw "no such element is visible and enabled";
  element.scrollIntoView({ block: "center", inline: "center", behavior: "instant" });
  const point = [...element.getClientRects()]
    .map((box) => ({ x: box.x + box.width / 2, y: box.y + box.height / 2 }))
    .find(({ x, y }) => element.contains(document.elementFromPoint(x, y)));
  if (!point) throw "another element covers it";

  window.labClickMissed?.();
  let hit = false;
  /** @param {MouseEvent} event */
  const judge = (event) => {
    hit = element.contains(event.target) || !!find()?.contains(event.target);
    if (hit) return;
    event.preventDefault();
    event.stopImmediatePropagation();
  };
  addEventListener("click", judge, { capture: true, once: true });
  window.labClickMissed = () => {
    removeEventListener("click", judge, { capture: true });
    delete window.labClickMissed;
    return !hit;
  };
  return point;
}
