// The request as code to paste elsewhere. The key is never written into it.

import { layOut } from "./format.js";

const shellQuoted = (text) => `'${text.replaceAll("'", "'\\''")}'`;

export function curl(request, { path }, server, hasKey) {
  return [
    `curl ${shellQuoted(server + path)}`,
    ...(hasKey ? ['-H "Authorization: Bearer $STOPWISE_API_KEY"'] : []),
    "-H 'Content-Type: application/json'",
    `-d ${shellQuoted(layOut(request))}`,
  ].join(" \\\n  ");
}

const PYTHON_WORDS = new Map([
  [true, "True"],
  [false, "False"],
  [null, "None"],
]);
const pythonLiteral = (value) => PYTHON_WORDS.get(value) ?? JSON.stringify(value);

export function python(request, { call }, server, hasKey) {
  return [
    "from stopwise_client import Client",
    "",
    `request = ${layOut(request, { literal: pythonLiteral })}`,
    ...(hasKey ? ["# The key is read from STOPWISE_API_KEY."] : []),
    `with Client(${pythonLiteral(server)}) as client:`,
    `    print(client.${call}(request))`,
  ].join("\n");
}
