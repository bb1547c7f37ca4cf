// @ts-check
// Refreshes the parts of the page that are marked data-live. What scrolls or takes focus lies outside them, and so stays as it is.

/** @returns {Promise<void>} */
async function refresh() {
  const response = await fetch(location.href, { signal: AbortSignal.timeout(10000) });
  if (!response.ok) throw new Error(response.statusText);
  const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
  document.title = fresh.title;
  const selection = getSelection();
  for (const part of document.querySelectorAll("[data-live]")) {
    const html = fresh.getElementById(part.id)?.innerHTML ?? "";
    const beingCopied = selection && !selection.isCollapsed && selection.containsNode(part, true);
    if (part.innerHTML !== html && !beingCopied) part.innerHTML = html;
  }
}

/** @returns {void} */
function showSilence() {
  const verdict = document.getElementById("verdict");
  if (verdict) verdict.innerHTML = '<h1 class="bad">This server does not answer.</h1><p>What follows is old. Check the pod and your port-forward.</p>';
}

/** @returns {void} */
function refreshSoon() {
  setTimeout(() => (document.hidden ? Promise.resolve() : refresh()).catch(showSilence).finally(refreshSoon), 5000);
}

refreshSoon();
