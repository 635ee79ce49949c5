// Requests to the service. The token travels in a header, and is kept only for this tab.

export class Refusal extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

export const token = {
  get: () => sessionStorage.getItem("token"),
  set: (value) => sessionStorage.setItem("token", value),
};

async function request(path, seconds, options = {}) {
  const headers = {"Content-Type": "application/json", ...(token.get() && {Authorization: `Bearer ${token.get()}`})};
  let reply, text;
  try {
    reply = await fetch(`api/${path}`, {...options, headers, signal: AbortSignal.timeout(1000 * seconds)});
    text = await reply.text();
  } catch {
    throw new Error("The service did not answer.");
  }
  const content = text && reply.headers.get("Content-Type")?.includes("json") ? JSON.parse(text) : null;
  if (!reply.ok) throw new Refusal(reply.status, content?.detail ?? `The service answered ${reply.status}.`);
  return content;
}

const about = (sensor, what) => `sensors/${encodeURIComponent(sensor.name)}/${what}`;

export const overview = () => request("sensors", 5);
export const get = (sensor, what, query) => request(`${about(sensor, what)}?${new URLSearchParams(query)}`, 60);

export async function post(sensor, what, body) {
  const reply = await request(about(sensor, what), 30, {method: "POST", body: JSON.stringify(body)});
  dispatchEvent(new Event("posted"));
  return reply;
}
