// Calls the server, with this tab's key if it has one.

const STORED_KEY = "learnd-key";
const READ_TIMEOUT_MS = 15_000;

export const hasKey = () => sessionStorage.getItem(STORED_KEY) !== null;
export const setKey = (key) => sessionStorage.setItem(STORED_KEY, key);
export const forgetKey = () => sessionStorage.removeItem(STORED_KEY);
export const modelPath = (name, rest) => `models/${encodeURIComponent(name)}/${rest}`;

/** Throws an error with the server's explanation, and its `status` if it answered at all. */
async function call(path, options) {
  const headers = hasKey() ? { authorization: `Bearer ${sessionStorage.getItem(STORED_KEY)}` } : {};
  const response = await fetch(path, { ...options, cache: "no-store", headers: { ...headers, ...options.headers } }).catch(() => {
    throw new Error("the server does not answer");
  });
  if (response.ok) return response;
  const problem = await response.json().catch(() => ({}));
  throw Object.assign(new Error(problem.detail ?? `the server answered ${response.status}`), { status: response.status });
}

const read = (path) => call(path, { signal: AbortSignal.timeout(READ_TIMEOUT_MS) });

export const getJson = async (path) => (await read(path)).json();
export const getText = async (path) => (await read(path)).text();

export async function post(path, body) {
  return (await call(path, { method: "POST", body, headers: { "content-type": "application/json" } })).json();
}
