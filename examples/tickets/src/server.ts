import { createServer } from "node:http";
import { book, open, shows } from "./shows.ts";

function route(method: string, url: URL): [number, unknown] {
  if (url.pathname === "/health") {
    return [200, "ok"];
  }
  const seats = Number(url.searchParams.get("seats"));
  if (method !== "POST" || !Number.isInteger(seats) || seats < 1) {
    return [400, { error: "POST with a whole number of seats" }];
  }
  if (url.pathname === "/shows") {
    return [201, open(seats)];
  }
  const show = shows[Number(url.pathname.match(/^\/shows\/(\d+)\/bookings$/)?.[1])];
  if (!show) {
    return [404, { error: "no such show" }];
  }
  const booking = book(show, seats);
  return booking ? [201, booking] : [409, { error: "not enough seats" }];
}

createServer((request, response) => {
  const [status, body] = route(request.method ?? "GET", new URL(request.url ?? "/", "http://localhost"));
  response.writeHead(status, { "Content-Type": "application/json" }).end(JSON.stringify(body));
}).listen(Number(process.env.PORT ?? 8000), "127.0.0.1");
