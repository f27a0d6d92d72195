import { expect, test } from "vitest";

const post = (path: string) => fetch(process.env.TARGET_URL + path, { method: "POST" });

async function showWith(capacity: number) {
  const { id } = await (await post(`/shows?seats=${capacity}`)).json();
  return (seats: number) => post(`/shows/${id}/bookings?seats=${seats}`);
}

test("a show sells its last seat, and not one more", async () => {
  for (const capacity of [2, 5, 40]) {
    const book = await showWith(capacity);
    expect((await book(capacity - 1)).status).toBe(201);
    expect((await book(1)).status).toBe(201);
    expect((await book(1)).status).toBe(409);
  }
});

test("groups of six or more get a discount, and nobody else does", async () => {
  const book = await showWith(100);
  const perSeat = async (seats: number) => (await (await book(seats)).json()).cents / seats;
  const full = await perSeat(1);
  expect(await perSeat(5)).toBe(full);
  for (const seats of [6, 7, 20]) {
    expect((await perSeat(seats)) / full).toBeCloseTo(0.85);
  }
});
