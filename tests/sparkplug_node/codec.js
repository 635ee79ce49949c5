// Answers each line of JSON with Eclipse Tahu's codec: a payload is encoded to hex, and hex is decoded to a payload.
import { createInterface } from "node:readline";
import sparkplug from "sparkplug-payload";

const codec = sparkplug.get("spBv1.0");
const plain = (_, value) => (value?.toNumber ? value.toNumber() : value);

for await (const line of createInterface({ input: process.stdin })) {
  const given = JSON.parse(line);
  const answer =
    typeof given === "string"
      ? codec.decodePayload(Buffer.from(given, "hex"))
      : Buffer.from(codec.encodePayload(given)).toString("hex");
  console.log(JSON.stringify(answer, plain));
}
