// Talking to the server. Every request is safe to repeat, so it is repeated until jndkit answers.

const PATIENCE_MS = 3000; // before the page says that it is waiting
const ABANDON_MS = 120000; // before a request is sent anew
const FIRST_RETRY_MS = 250;
const LONGEST_RETRY_MS = 5000;
const ANSWERED_ALREADY = 412;
const TOO_MANY_REQUESTS = 429;
const CANNOT_STORE = 507;

// Returns JSON or bytes, and throws a Refusal if jndkit itself says no.
async function request(panel, method, address, { token = "", body, headers } = {}) {
  const sayWaiting = (why) => {
    const text = `${why} Please keep this page open: it goes on by itself.`;
    panel.showText("waiting", "One moment", ...paragraphs(text));
  };
  let pauseMs = FIRST_RETRY_MS;
  while (true) {
    const slow = setTimeout(sayWaiting, PATIENCE_MS, "The server or the line is slow.");
    const reply = await replyOfJndkit(`api/${address}`, {
      method,
      headers: { "Content-Type": "application/json", Authorization: `Bearer ${token}`, ...headers },
      body: JSON.stringify(body),
      signal: AbortSignal.timeout(ABANDON_MS),
    });
    clearTimeout(slow);
    if (reply?.ok) return reply.content;
    if (reply?.status === ANSWERED_ALREADY) throw answeredElsewhere();
    const willNotPass = reply && reply.status < 500 && reply.status !== TOO_MANY_REQUESTS;
    if (willNotPass) throw new Refusal(reply.content.detail ?? `Error ${reply.status}.`);

    if (reply?.status === CANNOT_STORE) sayWaiting("The server cannot store answers just now.");
    else sayWaiting("The server does not answer.");
    await sleep(pauseMs);
    pauseMs = Math.min(2 * pauseMs, LONGEST_RETRY_MS);
  }
}

// Null if the network failed, or if something else replied. While the server restarts, a proxy may
// send a page of its own with any status, even 200 or 404.
async function replyOfJndkit(address, options) {
  try {
    const response = await fetch(address, options);
    if (!response.headers.has("X-Jndkit")) return null;
    const isJson = response.headers.get("Content-Type")?.includes("json");
    const content = isJson ? await response.json() : await response.arrayBuffer();
    return { ok: response.ok, status: response.status, content };
  } catch {
    return null;
  }
}
