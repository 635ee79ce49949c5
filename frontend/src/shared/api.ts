// Requests to the server that gave the page. The token travels in a header, and is kept only for this tab.

/** The server answered, and said no. */
export class Refusal extends Error {
  readonly status: number;

  constructor(status: number, message: string) {
    super(message);
    this.status = status;
  }
}

export type Query = Record<string, string | number | boolean | undefined>;

/** It is dispatched on the window when what the page shows may have changed. */
export const CHANGED = "lablag-changed";

export const token = {
  get: () => sessionStorage.getItem("token"),
  set(value: string) {
    sessionStorage.setItem("token", value);
    dispatchEvent(new Event(CHANGED));
  },
};

export const needsToken = (fault: unknown) => fault instanceof Refusal && fault.status === 401;

export async function request<Reply>(path: string, seconds: number, options: RequestInit = {}): Promise<Reply> {
  const headers = new Headers({ "Content-Type": "application/json" });
  if (token.get()) headers.set("Authorization", `Bearer ${token.get()}`);
  let reply: Response, text: string;
  try {
    reply = await fetch(path, { ...options, headers, signal: AbortSignal.timeout(1000 * seconds) });
    text = await reply.text();
  } catch {
    throw new Error("The service did not answer.");
  }
  if (reply.status === 401) throw new Refusal(401, "The service needs its token. Enter it at the top of the page.");
  const content = text && reply.headers.get("Content-Type")?.includes("json") ? JSON.parse(text) : null;
  if (!reply.ok) throw new Refusal(reply.status, content?.detail ?? `The service answered ${reply.status}.`);
  return content;
}

export function withQuery(path: string, query: Query): string {
  const given = Object.entries(query).flatMap(([name, value]) => (value === undefined ? [] : [[name, String(value)]]));
  return given.length ? `${path}?${new URLSearchParams(given)}` : path;
}

export const get = <Reply>(path: string, query: Query = {}, seconds = 60) =>
  request<Reply>(withQuery(path, query), seconds);

export async function post<Reply>(path: string, body: unknown): Promise<Reply> {
  const reply = await request<Reply>(path, 30, { method: "POST", body: JSON.stringify(body) });
  dispatchEvent(new Event(CHANGED));
  return reply;
}
