// Fetches the page again after each change on the server, and says so while it cannot.
import { morph } from "./morph.js";

const retryAfter = 500;
const leastPause = 150;
// The server sends an event at least every 10 seconds.
const silentAfter = 25_000;

/** @param {string} base starts each path */
export function follow(base) {
  const notice = document.getElementById("notice");
  /** @type {EventSource | undefined} */
  let changes;
  let timer = 0;
  let loading = false;
  let outdated = false;
  let current = new Date();

  function warn() {
    const time = current.toISOString().slice(11, 19);
    notice.textContent = `The server does not answer. This page is as of ${time} UTC, and will catch up by itself.`;
    document.body.classList.add("stale");
  }

  /** @returns {Promise<boolean>} whether the page is up to date */
  async function load() {
    const asked = new Date();
    const response = await fetch(location.href, { signal: AbortSignal.timeout(silentAfter + 10_000) });
    if (response.status === 401) location.reload();
    if (response.status >= 500 || response.status === 401) return false;
    const next = new DOMParser().parseFromString(await response.text(), "text/html");
    // An error page may stand in for a dry run, which must not change under its reader.
    if (!("live" in next.body.dataset) && response.ok) return location.reload(), false;
    for (const id of ["menu", "content"]) morph(document.getElementById(id), next.getElementById(id));
    document.title = next.title;
    current = asked;
    return true;
  }

  // One fetch at a time, and a slow page rests for as long as it took.
  async function refresh() {
    outdated = true;
    if (loading) return;
    for (loading = true; outdated && !document.hidden; ) {
      outdated = false;
      const began = performance.now();
      const loaded = await load().catch(() => false);
      if (!loaded) {
        outdated = true;
        warn();
      } else if (changes?.readyState === EventSource.OPEN) {
        notice.textContent = "";
        document.body.classList.remove("stale");
      }
      const pause = loaded ? Math.max(leastPause, performance.now() - began) : retryAfter;
      await new Promise((resolve) => setTimeout(resolve, Math.min(pause, retryAfter)));
    }
    loading = false;
  }

  // A hidden tab lets go of its stream, since a browser opens only six connections to a host.
  function connect() {
    changes?.close();
    clearTimeout(timer);
    if (document.hidden) return;
    changes = new EventSource(`${base}/changes`);
    const expectEvent = () => {
      clearTimeout(timer);
      timer = setTimeout(() => (warn(), connect()), silentAfter);
    };
    expectEvent();
    changes.onmessage = () => (expectEvent(), refresh());
    changes.onerror = () => {
      changes.close();
      clearTimeout(timer);
      timer = setTimeout(connect, retryAfter);
      refresh(); // it finds out whether the server or only the session has gone
    };
  }

  document.addEventListener("visibilitychange", connect);
  connect();
}
