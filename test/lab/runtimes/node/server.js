// A request takes CPU on the event loop, then waits as if for a database.
"use strict";

const { pbkdf2Sync } = require("node:crypto");
const { createServer } = require("node:http");

const workMicroseconds = 4000;
const waitMilliseconds = 10;

/** @returns {number} */
function cpuMicroseconds() {
  const { user, system } = process.cpuUsage();
  return user + system;
}

createServer((request, response) => {
  if (request.url !== "/work") {
    response.end();
    return;
  }
  // CPU time, so that the cost is the same on every machine, and a throttled container takes longer.
  for (const end = cpuMicroseconds() + workMicroseconds; cpuMicroseconds() < end; ) {
    pbkdf2Sync("password", "salt", 200, 32, "sha256");
  }
  setTimeout(() => response.end(), waitMilliseconds);
}).listen(8080);

// A container's first process ignores a signal that it has no handler for.
process.on("SIGTERM", () => process.exit());
