// A cookie would also be sent to every other port of this host.
const accessToken = new URLSearchParams(location.search).get("token");
const RETRY_DELAY_MS = 1000;
const UNAVAILABLE_STATUSES = [502, 503, 504];

async function waitForRetry(signal) {
  await new Promise((resolve) => setTimeout(resolve, RETRY_DELAY_MS));
  signal?.throwIfAborted();
}

/**
 * Return the JSON response of `route`, or throw an error with the server's message.
 * While the server is unavailable, retry if `onRetry` is given, and pass it the reason.
 */
export async function fetchJson(route, { onRetry, ...options } = {}) {
  const url = accessToken ? `${route}?${new URLSearchParams({ token: accessToken })}` : route;
  for (;;) {
    const response = await fetch(url, options).catch(() => null);
    const body = await response?.json().catch(() => null);
    options.signal?.throwIfAborted();
    if (response?.ok && body) return body;
    const isDisconnected = !response || response.ok;
    const message =
      body?.error ??
      (isDisconnected ? "The server is not responding." : `HTTP error ${response.status}.`);
    if (!onRetry || !(isDisconnected || UNAVAILABLE_STATUSES.includes(response.status))) {
      throw new Error(message);
    }
    onRetry(message);
    await waitForRetry(options.signal);
  }
}
