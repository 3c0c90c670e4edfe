// Asks the daemon for JSON.

export const PATIENCE_MS = 5000; // with no answer for this long, nothing on the page is current

// The error of an answer that is a refusal has that answer's `status`.
export async function ask(address) {
  // The base leaves out a login that the page's own address may hold, since fetch refuses one.
  const url = new URL(address, location.origin + location.pathname);
  const answer = await fetch(url, { signal: AbortSignal.timeout(PATIENCE_MS) });
  if (!answer.ok) throw Object.assign(new Error(answer.statusText), { status: answer.status });
  return answer.json();
}
